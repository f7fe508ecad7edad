"""torch against torch@gpu. These need a GPU, and only torch, NumPy and pytest."""

import numpy as np
import pytest

import compatkit as ck

TARGETS = ["torch", "torch@gpu"]


@pytest.fixture(autouse=True)
def gpu():
    seen = ck.compare("torch.ones(1)", TARGETS)[1]
    if seen.status == "unavailable":
        pytest.skip(seen.reason)


def test_results_inputs_and_random_numbers_are_on_the_gpu():
    inputs = {"x": np.arange(6, dtype="float32")[2:]}
    result = ck.compare("x + torch.randn(4)", TARGETS, inputs=inputs, grad=True).expect()
    assert result[1].device == "gpu:0"
    ck.compare("torch.ones(2, device='cpu')", TARGETS).expect("inconclusive")
    ck.compare("torch.nn.functional.dropout(torch.ones(9))", TARGETS).expect("inconclusive")


def test_tf32_is_off_unless_asked():
    code = "torch.ones(1), torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32"
    assert ck.compare(code, TARGETS)[1].value[1:] == (False, False)
    assert ck.compare(code, TARGETS, tf32=True)[1].value[1:] == (True, True)


def test_a_device_side_assert_does_not_reach_the_next_case():
    results = ck.compare_many(["torch.ones(2)[torch.tensor([5])]", "torch.ones(2)"], TARGETS)
    assert results[0][1].status != "returned"
    results[1].expect()
