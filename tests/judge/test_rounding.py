"""The rounding rule: each predicate by itself, and the real code that needs it."""

import numpy as np
import pytest

import compatkit as ck
from compatkit.judge import rounding
from compatkit.judge.rounding import Context, Measured


def measured(gap, scale, errors, left=0.0, exact=None, **more):
    """`errors` are each side's own. `left` is the gap in float64, and `exact` the scale there."""
    exact = scale if exact is None else exact
    return Measured(gap, scale, share_off=1.0, has_float64=True)._replace(
        gap_in_float64=left,
        scales_in_float64=(exact, exact),
        reference_error=errors[0],
        candidate_error=errors[1],
        **more,
    )


# Measurements of right ports, with torch 2.13 and Paddle 3.3. They vary with the processor, so
# they are written down here, and the test at the end runs such code on the present one.
CUMSUM = measured(6.6e-3, 460, (2.2e-5, 6.6e-3))
PRINTED_LOSS = measured(1e-6, 0.032, (0, 1e-6), last_digit=1e-6, is_within_tolerance=True)
GPT_NORM_BIAS = measured(1.5e-5, 0.013, (1.6e-5, 1.4e-6), left=3.4e-7)
DISTILGPT2_GRADIENT = measured(1.1e-5, 0.11, (6.1e-6, 7.7e-6), left=1e-13)
UNET_WEIGHT = measured(2e-4, 0.25, (5.5e-4, 5.5e-4), left=4.5e-12)
VIT_WEIGHT = measured(1.3e-5, 0.19, (7.1e-7, 1.7e-5), left=3.5e-6, share_off=3.3e-4)
LUCKY_LOSS = measured(1.1e-4, 1.1, (1e-6, 1.1e-4), is_single_number=True)
BIAS_BEFORE_A_NORM = measured(1.1e-5, 4.6e-6, (4.6e-6, 8.2e-6), left=2.2e-14, exact=8.9e-15)
CENTRED_SUM = measured(7.5e-3, 2e-3, (2e-3, 9.5e-3), left=1.4e-12, exact=6.1e-12)
CENTRED_INPUT = measured(1.9e-5, 1.9e-6, (2.2e-6, 2.1e-5), exact=3.2e-7)
CHAOTIC_TRAINING = measured(2.4, 3.1, (2.5, 2.4), left=8.8e-7)
# And of real differences.
NORM_OF_A_MILLION = measured(0.22, 1000, (8.8e-3, 0.22), left=2e-12, is_single_number=True)
FLOAT16_FOR_BFLOAT16 = measured(7.8e-3, 3.5, (7.6e-3, 9.7e-4))
ERROR_OF_A_CAST = measured(2.2e-4, 9.3e-5, (9.3e-5, 1.8e-4), exact=0.0)


@pytest.mark.parametrize(
    ("predicate", "value", "context", "verdict"),
    [
        ("is_small", CUMSUM, Context(), "same"),
        ("is_small", PRINTED_LOSS, Context(), "same"),
        ("leaves_only_float32_constants", GPT_NORM_BIAS, Context(), "same"),
        ("reference_is_as_inexact", DISTILGPT2_GRADIENT, Context(), "same"),
        ("reference_is_as_inexact", UNET_WEIGHT, Context(), "same"),
        ("is_in_rare_elements", VIT_WEIGHT, Context(), "same"),
        ("is_like_other_single_numbers", LUCKY_LOSS, Context(0, 2.4e-5), "same"),
        ("is_noise_around_zero", BIAS_BEFORE_A_NORM, Context(), "same"),
        ("is_noise_around_zero", CENTRED_SUM, Context(), "same"),
        ("is_noise_around_zero", CENTRED_INPUT, Context(input_noise=4e-5), "same"),
        ("may_be_the_references_noise", CHAOTIC_TRAINING, Context(), "inconclusive"),
        ("may_measure_a_cast", ERROR_OF_A_CAST, Context(casts_to_half=True), "differs"),
        (
            "is_the_ports_own_half_precision",
            FLOAT16_FOR_BFLOAT16,
            Context(port_has_other_halves=True),
            "differs",
        ),
    ],
)
def test_real_code_needs_each_predicate(predicate, value, context, verdict, monkeypatch):
    assert rounding.rule(value, context)[0] == verdict
    monkeypatch.setattr(rounding, predicate, lambda *arguments: False)
    assert rounding.rule(value, context)[0] != verdict


def test_a_large_gap_of_the_candidates_alone_is_a_loss_of_precision():
    context = Context(error_of_single_numbers=8.8e-6)
    assert rounding.rule(NORM_OF_A_MILLION, context) == ("differs", "precision")


@pytest.mark.parametrize(
    ("left", "errors", "vanishes"),
    [
        (9e-8, (0, 0), True),
        (2e-7, (0, 0), False),
        (4e-6, (3e-6, 0), True),
        (7e-6, (3e-6, 1), False),
    ],
)
def test_a_gap_vanishes_if_it_shrinks_a_hundredfold_or_into_the_rounding(left, errors, vanishes):
    assert rounding.vanishes_in_float64(measured(1e-5, 1, errors, left)) == vanishes


def test_a_gap_that_stays_has_no_excuse():
    tiny = measured(1e-9, 1, (0, 0), left=1e-9, is_within_tolerance=True)
    assert rounding.rule(tiny, Context()) == ("differs", "small-but-real")
    assert rounding.rule(measured(1e-3, 1, (1e-3, 1e-3), left=1e-4), Context())[0] == "differs"


@pytest.mark.parametrize(("dtype", "limit"), [("float32", 3e-5), ("bfloat16", 4e-2)])
def test_small_depends_on_the_dtype(dtype, limit):
    assert rounding.is_small(Measured(99 * limit, 100, dtypes=(dtype,)))
    assert not rounding.is_small(Measured(101 * limit, 100, dtypes=(dtype,)))


def test_a_reference_that_alone_moves_excuses_only_a_modest_gap():
    assert rounding.reference_is_as_inexact(measured(0.01, 1, (0.01, 0.01)))
    assert not rounding.reference_is_as_inexact(measured(0.1, 1, (0.1, 0.1)))
    assert rounding.reference_is_as_inexact(measured(1e-4, 1, (1e-4, 0)))
    assert rounding.rule(measured(0.01, 1, (0.01, 0)), Context()) == ("inconclusive", "noise")


@pytest.mark.parametrize("change", [{"share_off": 0.01}, {"scale": 0.01}, {"reference_error": 0}])
def test_rare_elements_are_few_and_modest_and_the_reference_is_inexact(change):
    assert not rounding.is_in_rare_elements(VIT_WEIGHT._replace(**change))


def test_a_series_excuses_only_a_modest_gap_in_a_single_number():
    context = Context(error_of_single_numbers=0.04)
    assert rounding.rule(LUCKY_LOSS._replace(scale=0.01), context)[0] == "inconclusive"
    assert rounding.rule(LUCKY_LOSS._replace(is_single_number=False), context)[0] == "differs"


def test_a_tiny_exact_result_is_no_noise():
    lost = measured(1e-8, 1e-8, (0, 1e-8), is_within_tolerance=True)  # exp(x) - 1 for expm1(x)
    assert rounding.rule(lost, Context(input_noise=1e-5)) == ("differs", "precision")
    residual = lost._replace(scales_in_float64=(0, 0))
    assert rounding.rule(residual, Context())[0] == "same"


def test_a_value_that_is_zero_only_in_float64_is_no_noise():
    assert not rounding.is_noise_around_zero(measured(1, 1, (1, 2), exact=0.0), Context())


@pytest.mark.parametrize(
    ("gap", "ruling"),
    [
        (1e-4, ("inconclusive", "no-float64")),
        (1e-2, ("differs", "no-second-opinion")),
        (1, ("differs", "")),
    ],
)
def test_without_float64_only_a_large_gap_is_settled(gap, ruling):
    assert rounding.rule(Measured(gap, 1), Context()) == ruling


def sides(a, b, dtype):
    arrays = (np.array(each, dtype) for each in (a, b))
    return tuple(
        {"kind": "tensor", "dtype": dtype, "shape": list(each.shape), "data": each.tobytes()}
        for each in arrays
    )


def test_measuring_finds_a_fault_in_a_small_element():
    wide = sides([1e8, 0], [1e8, 0.01], "float64")
    value = rounding.measure(sides([1e8, 0], [1e8 + 64, 0.01], "float32"), wide, False)
    assert (value.gap, value.scale, value.candidate_error) == (64, 1e8, 64)
    assert value.an_element_stays and not rounding.vanishes_in_float64(value)


def test_integers_must_agree_exactly_in_float64():
    plain = sides([5, 900], [5, 901], "int64")
    values = (rounding.measure(plain, sides([5, 900], [5, n], "int64"), False) for n in (900, 901))
    assert [rounding.rule(each, Context())[0] for each in values] == ["same", "differs"]


def test_single_numbers_count_together_but_for_noise_around_zero():
    def numbers(**values):
        return {name: sides(value, value, "float64") for name, value in values.items()}

    plain, wide = numbers(a=2, b=1.0001, zero=1e-7), numbers(a=2, b=1, zero=0)
    assert rounding.error_of_single_numbers(plain, wide) == pytest.approx(1e-4, rel=1e-3)


def test_a_gap_in_float64_itself_is_rounding_if_float32_has_a_far_larger_one():
    plain = sides([0], [1e-15], "float64")
    assert rounding.was_float64_already(rounding.measure(plain, plain, True))
    rulings = [
        rounding.rule_by_float32(plain, sides([0], [n], "float32"), ()) for n in (1e-7, 1e-15)
    ]
    assert [verdict for verdict, _ in rulings] == ["same", "differs"]


TRAINING = """\
x, y = torch.randn(64, 32), torch.randint(0, 10, (64,))
ws = [(torch.randn(32, n) / 6).requires_grad_() for n in (32, 10)]
optimiser = {}
for step in range(30):
    loss = torch.nn.functional.cross_entropy((x @ ws[0]).tanh() @ ws[1], y)
    loss.backward()
    optimiser.step()
    optimiser.{}()
    print(f"{{loss.item():.6f}}")
"""
ILL_CONDITIONED = [
    "torch.randn(100_000).cumsum(0)",
    "x = torch.randn(40, 16)\ntorch.cdist(x, x + 1e-3)",
    "a = torch.randn(50, 50)\na @ torch.linalg.inv(a) - torch.eye(50)",
    "x, b = torch.randn(64, 16), torch.zeros(16, requires_grad=True)\nh = x + b\n"
    "((h - h.mean(0)) / h.std(0)).tanh().sum().backward()\nb.grad",
]


def test_right_code_is_the_same_however_it_rounds():
    ours = TRAINING.format("torch.optim.Adam(ws, 0.01)", "zero_grad")
    port = TRAINING.format("paddle.optimizer.Adam(0.01, parameters=ws)", "clear_grad")
    ports = [port, *[None] * len(ILL_CONDITIONED)]
    for result in ck.compare_many([ours, *ILL_CONDITIONED], paddle=ports, timeout=60):
        result.expect("same")
