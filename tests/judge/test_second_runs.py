"""What the judge settles by running again: rounding, chance, errors, gradients and arrays."""

import random

import numpy as np
import pytest

import compatkit as ck
from compatkit.preparing.make import make_case
from compatkit.running.runner import run_many

PRODUCT = "torch.randn(200, 300) @ torch.randn(300, 200)"


@pytest.mark.parametrize(
    "code",
    [
        PRODUCT,
        f"({PRODUCT}) * 1e-12",
        "a = torch.tensor(np.random.randn(300, 300).astype('float32'))\na @ a",
        "a = torch.randn(300, 300, dtype=torch.float32).double().float()\nprint(a @ a)",
        "a = torch.randn(9, 9, dtype=torch.float64)\n(a @ torch.linalg.inv(a)).triu(1)",
    ],
)
def test_rounding_is_a_note(code):
    """Whether two libraries round alike depends on the processor, so the port adds backwards."""
    port = code.replace("a @ a", "a.flip(1) @ a.flip(0)")
    port = port.replace(
        "300) @ torch.randn(300, 200)", "300).flip(1) @ torch.randn(300, 200).flip(0)"
    )
    result = ck.compare(code, paddle=port).expect()
    assert "rounding" in result.notes or "* 1e-12" in code
    ck.trace(code, paddle=port).expect()


def test_an_explicit_tolerance_keeps_its_meaning():
    port = PRODUCT.replace(") @", ").flip(1) @") + ".flip(0)"
    ck.compare(PRODUCT, paddle=port, atol=1e-6).expect("value")
    ck.compare("torch.ones(2) * 1e-6", paddle="paddle.ones(2) * -1e-6", atol=1e-5).expect()


@pytest.mark.parametrize("scale", ["1e-6", "1e-20"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_tiny_fault_is_a_fault(scale, dtype):
    start = f"x = torch.ones(2, dtype=torch.{dtype})\n"
    ck.compare(f"{start}x * {scale}", paddle=f"{start}x * -{scale}").expect("value")
    zero = f"{start}(x - x.detach()) * "
    ck.compare(zero + scale, paddle=f"{zero}-{scale}", grad=True).expect("grad")


def test_the_trace_finds_a_tiny_fault():
    ck.trace("x = torch.arange(6.) * 1e-6\ny = x[2:].narrow(0, 1, 2)\ny + 1").expect(2)


def test_a_large_gap_that_vanishes_is_called_precision():
    result = ck.compare("torch.linalg.norm(torch.randn(10**6))").expect("value")
    assert "matter of precision" in str(result)


@pytest.mark.parametrize("share", ["from_numpy", "as_tensor"])
@pytest.mark.parametrize(("start", "step"), [(0, 1), (0, 1e-3), (1, 1e-2)])
@pytest.mark.parametrize("write", ["a[0] += STEP\nx.sum()", "x[0] += STEP\nfloat(a.sum())"])
def test_a_write_that_float64_would_lose_too_is_not_rounding(share, start, step, write):
    code = f"a = np.full(2, {start}, 'float32')\nx = torch.{share}(a)\n"
    assert "value" in ck.compare(code + write.replace("STEP", str(step))).aspects


def test_a_write_to_a_tensor_from_numpy_keeps_the_second_run():
    code = "a = torch.from_numpy(np.random.randn(300, 300).astype('float32'))\na[0] = 1\n"
    result = ck.compare(code + "a @ a", paddle=code + "a.flip(1) @ a.flip(0)").expect()
    assert "vanishes in float64" in str(result)


def test_code_that_does_something_else_in_float64_is_not_noise():
    code = "x = torch.ones(2)\nx * float(x.element_size() == 4)"
    ck.compare(code, paddle="paddle.zeros(2)").expect("inconclusive")
    code = "x = torch.ones(2)\ny = x.double()\ny[0] = 1.01\nx"  # there, a cast makes no copy
    ck.compare(code, paddle=code.replace("x.double()", "x")).expect("value")


def test_without_a_second_run_only_a_large_gap_is_settled():
    start = "x = torch.ones(2)\nassert x.element_size() == 4\n"
    beyond = ck.compare(start + "x", paddle=start + "x + 1e-2").expect("value")
    small = ck.compare(start + "x", paddle=start + "x + 1e-4").expect("inconclusive")
    within = ck.compare(start + "x * 1e-6", paddle=start + "x * 2e-6").expect("inconclusive")
    assert all("could not be run in float64" in str(each) for each in (beyond, small, within))


def test_one_wrong_element_of_a_large_result_is_not_lost_in_the_sample():
    start = "x = torch.ones(2_000_003)\n"
    ck.compare(start + "x", paddle=start + "x[1_234_567] = 1.00002\nx").expect("value")
    start = "x = torch.zeros(2_000_003)\n"
    ck.compare(start + "x", paddle=start + "x[1_234_567] = 2e-6\nx").expect("value")


def test_a_fault_in_a_small_element_is_not_rounding_of_a_large_one():
    code = "torch.tensor([1e3, 1e-1, 3e-4])"
    ck.compare(code, paddle=code + " + 1e-3").expect("value")
    code = "a = torch.randn(200, 300) * 1e3\ntorch.cat([({}).flatten(), torch.ones(1) * {}])"
    ck.compare(
        code.format("a @ a.T", 0), paddle=code.format("a.flip(1) @ a.flip(1).T", 0.01)
    ).expect("value")


def test_a_few_integers_on_the_edge_of_a_cast_are_rounding():
    code = "a = torch.randn(500, 300)\n(({}) * 20).long()"
    result = ck.compare(code.format("a @ a.T"), paddle=code.format("a.flip(1) @ a.flip(1).T"))
    result.expect("rounding")
    flags = "x = torch.zeros(5000)\nx[7] = {}\nx > 0"
    ck.compare(flags.format(0), paddle=flags.format(1)).expect("value")


@pytest.mark.parametrize(
    "code",
    [
        "id(torch)",
        "hex(id(torch))",
        "torch.ones(100_000).data_ptr()",
        "import os\nos.urandom(8)",
        "import datetime\ntorch.ones(1), datetime.datetime.now().timestamp()",
        "import random\ntorch.ones(random.Random().randrange(1, 3))",
        "torch.FloatTensor(50, 9)",
        "np.empty(50)",
        "import time\ny = torch.ones(2).exp()\nt = time.perf_counter()",
    ],
)
def test_chance_is_never_a_difference(code):
    assert ck.compare(code).verdict != "differs"
    assert ck.trace(code).verdict != "differs"


def test_a_trace_does_not_blame_a_line_for_the_toss_of_a_coin():
    code = "import os\nx = torch.ones(2)\nif os.urandom(1)[0] < 128:\n    y = x * 2\nx + 1"
    assert "differs" not in {ck.trace(code).verdict for _ in range(20)}


@pytest.mark.parametrize(
    "reading",
    [
        "x.data_ptr()",
        "print('at', x.data_ptr())",
        "torch.tensor([x.data_ptr()])",
        "{'at': x.data_ptr()}",
    ],
)
def test_an_address_is_no_difference_even_where_memory_is_used_again(reading):
    sizes = random.Random(0).choices([4, 7, 30, 1000], k=60)
    codes = [f"x = torch.ones({size})  # {at}\n{reading}" for at, size in enumerate(sizes)]
    assert {result.verdict for result in ck.compare_many(codes)} == {"inconclusive"}


def test_what_is_learnt_from_addresses_still_counts():
    code = "x = torch.arange(6.)\ny = x[1:]{}\ny.data_ptr() - x.data_ptr() == 4"
    ck.compare(code.format(""), paddle=code.format("")).expect("same")
    ck.compare(code.format(""), paddle=code.format(".clone()")).expect("value")


@pytest.mark.parametrize(
    "code",
    [
        "a, b, c, d = torch.arange(6).split(2)",
        "{}[len(torch.arange(6).split(2))]",
        "int(str(torch.ones(2)))",
        "np.reshape(torch.arange(6).split(2)[0].numpy(), 7)",
        "raise ValueError(torch.ones(2))",
        "torch.ones(2).sum(nope=1)",
        "x = torch.arange(6.).split(2)[0]\nx.reshape(5)",
        "import io\ntorch.load(io.BytesIO(b'junk'))",
        "torch.ones(2).split(1, nope=1)",
    ],
)
def test_an_error_that_is_no_frameworks_objection_is_no_agreement(code):
    ck.compare(code).expect("inconclusive")


def test_a_function_that_native_code_calls_has_iterations_too():
    code = "x = torch.arange(6)\nlist(map(lambda n: x.split(n), SIZES))"
    ck.compare(code.replace("SIZES", "(4, 0)")).expect("raises")
    assert ck.compare(code.replace("SIZES", "(2, 0)")).verdict == "same"


def test_our_own_failure_is_blamed_on_no_framework():
    sabotage = "import sys\nsys.modules['_compatkit.worker.draws'].caller = None\npaddle.randn([2])"
    result = ck.compare("torch.randn(2)", paddle=sabotage).expect("inconclusive")
    assert "compatkit's own code failed" in str(result)


KINK = "torch.nn.functional.leaky_relu"


@pytest.mark.parametrize(
    "code",
    [
        "m = torch.nn.Linear(2, 2)\ndef f():\n    x = torch.zeros(2)\n    return m(OP(x))\nf()",
        "w = torch.ones(2)\nOP(torch.zeros(2)) * w",
        "x = torch.zeros(2)\n(x * 2).sum().backward()\nOP(x)",
        "x = torch.zeros(2)\nprint(OP(x))",
        "x = torch.zeros(2)\nnp.asarray(x), x.numpy()\nOP(x)",
        "def f():\n    x = torch.ones(2)\n    x[0] = 0\n    x = x - 1\n    return OP(x)\nf()",
    ],
)
def test_gradients_included_means_all_of_them(code):
    ck.compare(code.replace("OP", KINK), grad=True).expect("grad")
    ck.compare(code.replace("OP", "torch.tanh"), grad=True).expect()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("(x * x).sum()", "loss = (SQUARE).sum()"),
        ("(x * x).sum()", "print((SQUARE).sum())"),
        ("loss = (x * x).sum()", "(SQUARE).sum()"),
        ("loss = (x * x).sum()", "step = SQUARE\nloss = step.sum()"),
        ("a, b = x * x, x * 3", "b, a = x * 3, SQUARE"),
        ("y = x * 2\nprint(x * x)", "t = SQUARE\ny = x * 2\nprint(t)"),
    ],
)
def test_a_hand_written_side_is_differentiated_where_it_is_compared(ours, theirs):
    ours, theirs = f"x = torch.tensor([1., 2.])\n{ours}", f"x = paddle.tensor([1., 2.])\n{theirs}"
    for square, aspects in (("x * x", ()), ("x * x.detach()", ("grad",))):
        ck.compare(ours, paddle=theirs.replace("SQUARE", square), grad=True).expect(*aspects)


def test_marking_the_inputs_causes_no_error():
    code = "x, out = torch.ones(2), torch.zeros(2)\ntorch.add(x, x, out=out)\nout"
    result = ck.compare(code, grad=True).expect("inconclusive")
    assert [seen.status for seen in result.observations] == ["returned", "returned"]


@pytest.mark.parametrize(
    "code",
    [
        "x * np.mean(arr)",
        "x * torch.from_numpy(arr)",
        "x * torch.from_numpy(arr[::-1].astype('float32'))",
        "x.narrow(0, 0, 1), np.exp(arr * 2)",
        "x.narrow(0, 0, 1), torch.tensor(arr)",
    ],
)
def test_an_array_stays_an_array_where_it_is_used_as_one(code):
    inputs = {"x": np.ones(3, "float32"), "arr": np.arange(3, dtype="float32")}
    result = ck.compare(code, inputs=inputs).expect()
    assert "arr stayed NumPy" in str(result)


def test_what_only_a_tensor_rejects_is_not_excused_as_an_array():
    ck.compare("x[::-1]", inputs={"x": np.ones(3)}).expect("accepts")


def test_a_clock_that_a_framework_reads_for_itself_is_left_alone():
    port = "paddle.jit.to_static(lambda x: x + 2, full_graph=True)(paddle.ones(1))"
    result = ck.compare("torch.ones(1) + 1", paddle=port)
    assert result.verdict == "differs" and "clock" not in str(result)


def test_inputs_that_cancel_leave_only_noise():
    """The exact sum of centred float32 values is not zero, but it is as small as its error."""
    rows = np.random.default_rng(0).standard_normal((60, 1000)).astype("float32")
    rows -= rows.mean(1, keepdims=True)
    cases = [make_case("x.sum(), x.mean()", inputs={"x": row}) for row in rows]
    assert {record.verdict for record in run_many(cases)} == {"same"}
    tiny = {"x": np.full(4, 1e-8, "float32")}
    ck.compare("torch.expm1(x)", paddle="paddle.exp(x) - 1", inputs=tiny).expect("value")


@pytest.mark.parametrize(
    ("ours", "theirs", "outcome"),
    [
        ("h = x * 2\nh * x", "h = x * 2\nh.stop_gradient = True\nh * x", "grad"),
        ("h = (x * 2).detach()\nh * x", "h = x * 2\nh.stop_gradient = True\nh * x", "same"),
        ("{'a': x * 2, 'b': x * x}", "{'b': x * x, 'a': x * 2}", "same"),
        ("{'a': x * 2, 'b': x * x}", "{'b': x * x.detach(), 'a': x * 2}", "grad"),
        ("(x * x).sum()", "y = (x * x).sum()\ny.backward()\ny", "inconclusive"),
        ("x * 2, x * x", "a, b = x * 2, x * x", "inconclusive"),
        ("torch.zeros(3) + x * torch.ones(3)", "x * paddle.ones(3) + paddle.zeros(3)", "same"),
    ],
)  # fmt: skip
def test_a_port_that_orders_or_cuts_its_graph_in_its_own_way(ours, theirs, outcome):
    ck.compare(ours, paddle=theirs, inputs={"x": np.float32([1, 2, 3])}, grad=True).expect(outcome)


def test_a_leaf_that_a_training_port_forgot_is_not_marked_for_it():
    code = "x = torch.ones(3, requires_grad=True)\n(x * x).sum().backward()\nx.grad"
    port = code.replace(", requires_grad=True", "")
    assert ck.compare(code, paddle=port, grad=True).verdict == "differs"


@pytest.mark.parametrize("width", [31, 62, 961])
def test_no_two_rows_are_weighted_alike(width):
    code = f"x = torch.randn(2, {width})\n(x - x.mean(0))"
    ck.compare(code, paddle=code + ".detach() + 0 * x", grad=True).expect("grad")


def test_weights_have_a_gradient_from_a_result_after_backward():
    code = (
        "fc, x = torch.nn.Linear(3, 2), torch.randn(4, 3)\nfc(x).sum().backward()\nfc(x) * fc.bias"
    )
    ck.compare(code, grad=True).expect()
    ck.compare(code, paddle=code + ".detach()", grad=True).expect("grad")


@pytest.mark.parametrize("cast", ["bfloat16()", "to(torch.float16)"])
@pytest.mark.parametrize("scale", [1, 4000])
def test_the_error_of_a_cast_is_not_noise(cast, scale):
    code = f"x = torch.rand(8) * {scale}\n(x - x.{cast}.float())[2:].narrow(0, 1, 2)"
    ck.compare(code).expect("value")


def test_the_references_own_noise_is_no_difference():
    code = "x = torch.tensor([1000.0, 0.01])\nx, (x.sum() - x[0] - x[1]) * 1000"
    ck.compare(code, paddle="paddle.tensor([1000.0, 0.01]), paddle.zeros([])").expect(
        "inconclusive"
    )


@pytest.mark.parametrize("wrong", ["a * a + b", "a + 2 * b"])
def test_one_gradient_does_not_stand_for_two_nameless_inputs(wrong):
    code = "def f():\n    a, b = torch.ones(2), torch.zeros(2)\n    return a + b\nf()"
    ck.compare(code, paddle=code.replace("a + b", "b + a"), grad=True).expect()
    ck.compare(code, paddle=code.replace("a + b", wrong), grad=True).expect("grad")


def test_nameless_inputs_are_paired_by_their_values():
    one, other = "torch.tensor([1.0, 2.0])", "torch.tensor([3.0, 5.0])"
    code = f"{one}.detach() + {other}"
    ck.compare(code, paddle=f"{other} + {one}.detach()", grad=True).expect()
    ck.compare(code, paddle=f"{one} + {other}.detach()", grad=True).expect("grad")


@pytest.mark.parametrize("around", ["{}", "def f():\n    return {}\nf()"])
def test_a_port_that_cuts_off_a_nameless_input_is_never_the_same(around):
    def compared(given, ending):
        code = around.format(given + "{} * torch.arange(3.0)")
        return ck.compare(code.format(""), paddle=code.format(ending), grad=True)

    compared("torch.randn(3)", ".detach()").expect("grad")
    compared("torch.randn(3)", ".detach() * torch.ones(1)").expect("grad")
    compared("torch.randn(3)", " * torch.ones(1)").expect()
    compared("torch.ones(3)", ".detach()").expect("inconclusive")


@pytest.mark.parametrize(
    "normed",
    [
        "x * (x.pow(2).mean(-1, keepdim=True) + torch.finfo(x.dtype).eps).rsqrt()",
        "torch.nn.functional.rms_norm(x, [300])",
        "torch.nn.RMSNorm(300, elementwise_affine=False)(x)",
    ],
)
def test_an_epsilon_that_follows_the_dtype_stays_as_it_was_in_float64(normed):
    code = "x = torch.randn(300, 300) * 2e-2\ny = {}\ny @ y.T"
    port = code.format("x / (x.pow(2).mean(-1, keepdim=True) + {}).sqrt()")
    for right in ("1.1920929e-7", "paddle.finfo('float32').eps", "paddle.finfo(x.dtype).eps"):
        ck.compare(code.format(normed), paddle=port.format(right)).expect()
    ck.compare(code.format(normed), paddle=port.format(0)).expect("value")


def test_float64_code_keeps_its_own_epsilon():
    code = "x = torch.rand(9).double() + 1\nx * ({} + 10 * torch.finfo(x.dtype).eps)"
    ck.compare(code.format(1), paddle=code.format(1 + 1e-6)).expect("value")


@pytest.mark.parametrize(
    "cast", ["x.astype('float16').astype('float32')", "x.clone()", "x.half().bfloat16().float()"]
)
def test_another_half_precision_is_not_rounding(cast):
    code = "x = torch.randn(64, 64)\n{}"
    ours = code.format("x.bfloat16().float()")
    ck.compare(ours, paddle=code.format("x.astype('bfloat16').astype('float32')")).expect()
    ck.compare(ours, paddle=code.format(cast)).expect("value")


@pytest.mark.parametrize("key", ["id(x)", "x.data_ptr()"])
def test_keys_that_are_addresses_are_no_difference(key):
    code = f"x = torch.ones(4)\ncache = {{{key}: x * 2}}\nprint(cache[{key}])  # "
    assert {r.verdict for r in ck.compare_many([code + str(n) for n in range(20)])} == {
        "inconclusive"
    }


def test_a_printed_hexadecimal_value_is_no_address():
    code = "x = torch.arange(1.0, 5.0).double()\nprint(hex(x.median().view(torch.int64).item()))"
    assert ck.compare(code).verdict != "same"
    ck.compare("x = torch.ones(2) * 2\nprint(x + 1, object())").expect("same")


def test_a_port_must_mark_what_is_trained():
    code = "x = torch.randn(3, requires_grad=True)\nw = torch.randn(3, requires_grad=True)\nx * w"
    port = "x = paddle.randn([3])\nx.stop_gradient = False\nw = paddle.randn([3])\n{}x * w"
    ck.compare(code, paddle=port.format("w.stop_gradient = False\n"), grad=True).expect()
    assert ck.compare(code, paddle=port.format(""), grad=True).verdict != "same"
    code = "w = {}\nx = torch.randn(3)\nx * w"
    ours, plain = code.format("torch.nn.Parameter(torch.ones(3))"), code.format("paddle.ones(3)")
    ck.compare(ours, paddle=plain, grad=True).expect("inconclusive")


def test_an_input_that_a_port_lays_out_otherwise_is_no_difference():
    code = "x = torch.randn(2, 3)\nw = torch.randn(4, 3){}\ntorch.nn.functional.linear(x, w)"
    result = ck.compare(code.format(""), paddle=code.format(".T"), grad=True)
    assert result.verdict == "inconclusive" and "w holds other values" in str(result)


@pytest.mark.parametrize("grad", [False, True])
def test_paddles_compiler_leaves_our_own_code_alone(grad):
    code = "def f(x):\n    return x * 2 if x.sum() > 0 else x\nx = torch.arange(6.0)\nf(x)"
    ck.compare(code, paddle="@paddle.jit.to_static\n" + code, grad=grad).expect("same")


LINE = "torch.tensor([1.0, 2.0, 3.0])"
MASKED = "q = torch.randn(4, 4)\nmask = torch.ones(4, 4).tril()\n({}).softmax(-1)"
TRAINED = "w = {}\nx = torch.randn(3, 4)\nx * w"


@pytest.mark.parametrize(
    ("code", "port", "verdict"),
    [
        (f"{LINE}.pow(2)", f"x = {LINE}\nx * x.detach()", "differs"),
        (f"{LINE}.pow(2)", f"x = {LINE}\nx * x", "same"),
        (f"{LINE}.pow(2)", "paddle.arange(1, 4) ** 2 * 1.0", "inconclusive"),
        ("torch.ones(3).exp()", "paddle.full([1, 3], np.e)[0]", "inconclusive"),
        (
            MASKED.format("q + mask * 2e-6"),
            MASKED.format("q + mask.detach() * 4e-6 - mask * 2e-6"),
            "differs",
        ),
        (f"x = {LINE}\nx.tanh()", f"a = {LINE}\na.tanh()", "same"),
        (f"x = {LINE}\nx.tanh()", f"a = {LINE}\na.detach().tanh()", "differs"),
        (
            MASKED.format("q.masked_fill(mask == 0, -1e9)"),
            MASKED.format("q + (1 - mask) * -1e9"),
            "inconclusive",
        ),
        (
            TRAINED.format("torch.nn.Parameter(torch.randn(4))"),
            TRAINED.format("paddle.randn([4])\nw.stop_gradient = False"),
            "same",
        ),
        (
            TRAINED.format("torch.nn.Parameter(torch.ones(4), requires_grad=False)"),
            TRAINED.format("paddle.nn.Parameter(paddle.ones([4]))"),
            "inconclusive",
        ),
    ],
)
def test_a_ports_leaves_are_found_whatever_their_names(code, port, verdict):
    result = ck.compare(code, paddle=port, grad=True)
    assert result.verdict == verdict, result


def test_an_epsilon_of_half_precision_is_not_taken_for_rounding():
    code = "x = torch.randn(8, 64).bfloat16()\nx.float().softmax(-1)"
    clamped = code + ".clamp(min=torch.finfo(x.dtype).eps)"
    ck.compare(clamped, paddle=code).expect("value")
    ck.compare(clamped, paddle=code + ".clip(min=2**-7)").expect()
