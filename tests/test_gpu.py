"""torch against torch@gpu. These need a GPU, and only torch, NumPy and pytest."""

import numpy as np
import pytest

import compatkit as ck

TARGETS = ["torch", "torch@gpu"]
ON_THE_GPU = [
    "torch.randn(3), torch.rand(3), torch.empty(3), torch.randint(0, 9, (3,)), torch.randperm(5)",
    "torch.nn.Linear(3, 2)(torch.randn(4, 3))",
    "torch.nn.Embedding(5, 2, padding_idx=0)(torch.arange(5))",
    "torch.nn.Conv2d(2, 3, 3)(torch.randn(1, 2, 5, 5))",
    "torch.nn.BatchNorm1d(2)(torch.randn(4, 2))",
    "torch.nn.LSTM(2, 3)(torch.randn(4, 1, 2))[0]",
    "torch.from_numpy(np.ones(2, 'float32')) + torch.ones(2)",
    "torch.nn.Linear(2, 2)(torch.Tensor([1, 2]))",
    "torch.ones(3)[torch.LongTensor([0, 2])]",
    "torch.randn(3, generator=torch.Generator().manual_seed(1))",
]


@pytest.fixture(scope="module", autouse=True)
def gpu():
    seen = ck.compare("torch.ones(1)", TARGETS)[1]
    if seen.status == "unavailable":
        pytest.skip(seen.reason)


def test_factories_layers_and_cpu_only_constructors_end_on_the_gpu():
    for result in ck.compare_many(ON_THE_GPU, TARGETS):
        assert result.expect()[1].device == "gpu:0", result


def test_inputs_and_gradients_are_on_the_gpu():
    inputs = {"x": np.arange(6, dtype="float32")[2:]}
    result = ck.compare("x + torch.randn(4)", TARGETS, inputs=inputs, grad=True).expect()
    assert result[1].device == "gpu:0"


def test_work_that_stayed_on_the_cpu_is_no_gpu_result():
    codes = [
        "torch.ones(2, device='cpu')",
        "torch.from_numpy(np.ones(2)).exp()",
        "torch.Tensor([1, 2]).add_(torch.ones(2))",
    ]
    for result in ck.compare_many(codes, TARGETS):
        result.expect("inconclusive")


def test_a_result_may_be_brought_back():
    codes = ["torch.ones(2).exp().numpy()", "torch.ones(2).sum().item()"]
    for result in ck.compare_many(codes, TARGETS):
        result.expect()


def test_tf32_is_off_unless_asked():
    code = "x = torch.full([256, 256], 1 + 2**-12)\n(x @ x)[0, 0]"
    ck.compare(code, TARGETS).expect()
    loose = ck.compare(code, TARGETS, tf32=True).expect("value")
    assert loose[1].value == 256


def test_a_device_side_assert_does_not_reach_the_next_case():
    results = ck.compare_many(["torch.ones(2)[torch.tensor([5])]", "torch.ones(2)"], TARGETS)
    assert "device-side assert" in results[0][1].error["message"]
    results[1].expect()
