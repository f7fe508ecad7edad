"""Snippets written as whole scripts: they print, keep state in objects, and set up layers."""

import numpy as np
import pytest

import compatkit as ck

FAULT = "torch.arange(6)[1:].narrow(0, 0, 2)"
RIGHT = "torch.arange(6)[1:3]"


def main(*lines):
    return "\n    ".join(["N, NAMES = 6, ['a']\ndef main():", *lines]) + "\nmain()"


@pytest.mark.parametrize(
    ("line", "wrong", "right"),
    [
        ("print(f'y is {y}')", "differs", "same"),
        ("print('y:', f'{y.sum().item():>4} of {N}')", "differs", "same"),
        ("print(N, 'gives %d' % y.sum())", "differs", "same"),
        ("[print(i) for i in [*range(1200), y.sum().item()]]", "differs", "same"),
        ("y.sum()", "inconclusive", "inconclusive"),
    ],
)
def test_what_a_main_function_prints_is_its_result(line, wrong, right):
    ck.compare(main(f"y = {FAULT}", line)).expect(wrong)
    ck.compare(main(f"y = {RIGHT}", line)).expect(right)


def test_a_closing_loop_may_replace_a_tensor_that_has_no_other_name():
    start, loop = "w = torch.ones(2)\n", "for step in range(3):\n    w -= 0.1 * w"
    ck.compare(start + loop).expect("same")
    assert ck.compare(start + "first = w\n" + loop).verdict == "differs"
    assert ck.compare(start + "w -= 0.1 * w").aspects == ["mutation"]
    assert ck.compare(start + "with torch.no_grad():\n    w -= 0.1 * w").aspects == ["mutation"]
    assert ck.compare(loop, inputs={"w": np.ones(2)}).aspects == ["mutation"]


HOLDERS = {
    "attribute": "class Box: pass\nc = Box()\nc.me, c.f, c._k = c, len, VALUE",
    "slots": "class Box:\n    __slots__ = ('k',)\nc = Box()\nc.k = VALUE",
    "in a list": "class Box: pass\nc = [Box()]\nc[0].k = VALUE",
    "deque": "import collections\nc = collections.deque()\nc.append(VALUE)",
    "global": "c = []\ndef f():\n    c.append(VALUE)\nf()",
    "rebound global": "def f():\n    global c\n    c = VALUE\nf()",
    "layer": "class M(torch.nn.Module):\n    def forward(s):\n        s._k = VALUE\nc = M()\nc()",
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_tensor_is_seen_wherever_it_is_kept(holder):
    code = f"n = torch.ones(1)\n{HOLDERS[holder]}\nz = n + 1"
    ck.compare(code.replace("VALUE", RIGHT)).expect()
    ck.compare(code.replace("VALUE", FAULT)).expect("value")
    ck.trace(code.replace("VALUE", RIGHT)).expect()
    ck.trace(code.replace("VALUE", FAULT)).expect(code.split("VALUE")[0].count("\n") + 1)


@pytest.mark.parametrize(
    "code",
    [
        f"x = 1\nprint({FAULT})\nx",
        f"def f():\n    yield {FAULT}\nfor y in f():\n    z = y\nz",
        "x = -torch.ones(4); v = x.chunk(2)[0]; act = torch.nn.functional.relu_\nact(v)\nx * 2",
    ],
)
def test_the_trace_sees_prints_yields_and_disguised_writes(code):
    ck.trace(code).expect(2)


@pytest.mark.parametrize("width", [2, 3])
@pytest.mark.parametrize(
    "line",
    [
        "torch.nn.init.normal_(m.weight, std=0.5)",
        "m.weight.data.uniform_(-1, 1)",
        "m.weight.data.add_(torch.randn_like(m.weight))",
    ],
)
def test_initialising_a_linear_gives_both_sides_the_same_weights(line, width):
    ck.compare(f"m = torch.nn.Linear(2, {width})\n{line}\nm(torch.randn(2))").expect()


def test_a_layer_may_keep_an_activation():
    code = """class M(torch.nn.Module):
    def forward(self, x):
        self.last = x * x
        return self.last + 1
m, x = M(), torch.ones(2)
m(x)"""
    ck.compare(code, grad=True).expect()


def test_uninitialised_memory_does_not_use_up_the_shared_numbers():
    ck.compare("torch.empty(3).copy_(torch.randn(3))", paddle="paddle.randn([3])").expect()


def test_numpys_random_numbers_are_not_the_frameworks():
    ck.compare("torch.randn(3)", numpy="np.random.randn(3).astype('f')").expect("inconclusive")
    ck.compare("torch.randn(3)", paddle="paddle.zeros([3])").expect("value")


@pytest.mark.parametrize(
    "lines",
    [
        "y = kink(x).clone().unsqueeze_(0)",
        "y = kink(x)\ny += 1",
        "x[1] = 2\ny = kink(x)",
        "x[:1].zero_()\ny = kink(x)",
        "def f(x):\n    x += 1\ny = kink(x)",
    ],
)
def test_an_in_place_op_elsewhere_does_not_hide_a_gradient(lines):
    start = "kink = torch.nn.functional.leaky_relu\nx, w = torch.zeros(2), torch.ones(2)\n"
    ck.compare(f"{start}{lines}\ny * w", grad=True).expect("grad")


@pytest.mark.parametrize(
    "lines",
    [
        "y = kink(x)\nx.zero_()",
        "y = kink(x) * w\nx[0] = 1",
        "x += kink(x)\ny = x",
        "y = w.clone()\ny = y.add_(kink(x))\nx.zero_()",
        "v, y = w, kink(x)\nx.zero_()",
        "def f():\n    return kink(x)\ny = f()\nx.fill_(1)",
    ],
)
def test_a_use_before_a_write_has_no_gradient_and_says_so(lines):
    start = "kink = torch.nn.functional.leaky_relu\nx, w = torch.zeros(2), torch.ones(2)\n"
    result = ck.compare(f"{start}{lines}\ny * w", grad=True).expect("inconclusive")
    assert "use of x before a write" in str(result)


@pytest.mark.parametrize(
    "lines",
    [
        "x[x < 0] = 0",
        "x[: x.shape[0] - 1] = len(x)",
        "x.add_(torch.ones_like(x))",
        "torch.nn.init.constant_(x, 2)",
        "def f(x):\n    return x * 2\nw = f(w)\nx[0] = 3",
    ],
)
def test_filling_a_tensor_is_no_use_of_it(lines):
    ck.compare(f"x, w = torch.zeros(2), torch.ones(2)\n{lines}\nx * w", grad=True).expect()


def test_a_setting_counts_when_one_side_changes_it():
    def script(value):
        lines = "y, seen = torch.ones(1), []", "def main():", f"    seen.extend({value})", "main()"
        return "\n".join(lines)

    ck.compare(script("[]"), paddle=script("[1]")).expect("structure")
    ck.compare(script("[1]"), paddle=script("[]")).expect("structure")
    ck.compare(script("[]"), paddle=script("()")).expect()


def test_asking_for_gradients_does_not_break_a_write_through_a_view():
    code = "x = torch.ones(2)\nv = x[:1]\nv.zero_()\nx * x"
    assert ck.compare(code, grad=True).expect()["torch"].grads["x"]["kind"] == "tensor"
