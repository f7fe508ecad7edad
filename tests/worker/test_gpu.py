"""torch against torch@gpu. These need a GPU, and only torch, NumPy and pytest.

test_gpu_standin.py runs them on a test double.
"""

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
    "torch.from_numpy(np.ones((2, 2))).float().t() @ torch.ones(2)",
    "torch.ones(3)[torch.LongTensor([0, 2])]",
    "torch.randn(3, generator=torch.Generator().manual_seed(1))",
    "torch.nn.functional.dropout(torch.ones(20), 0.5)",
    "torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.Dropout())(torch.ones(2, 3))",
    "torch.nn.MultiheadAttention(4, 2)(*[torch.randn(3, 1, 4)] * 3)[0]",
    "torch.nn.init.xavier_uniform_(torch.empty(3, 4))",
    "torch.arange(6).tensor_split(torch.tensor([1, 4]))",
    "torch.nn.utils.rnn.pack_padded_sequence(torch.randn(3, 2, 1), torch.tensor([3, 1])).data",
    "with torch.inference_mode():\n    y = torch.ones(2) + torch.Tensor([1, 2])\ny",
    "a, b = (torch.Generator().manual_seed(1) for _ in 'ab')\n"
    "torch.randperm(9, generator=a) == torch.randperm(9, generator=b)",
]
TRAINING = """
model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Tanh(), torch.nn.Linear(4, 1))
data = torch.utils.data.TensorDataset(torch.randn(8, 3), torch.randn(8, 1))
for x, y in torch.utils.data.DataLoader(data, batch_size=4, shuffle=True):
    model.zero_grad()
    loss = torch.nn.functional.mse_loss(model(x), y)
    loss.backward()
    with torch.no_grad():
        for weight in model.parameters():
            weight -= 0.1 * weight.grad
    print(loss.item())
"""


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
        "torch.from_numpy(np.ones(2)).cumsum(0)[1:] + torch.ones(1)",
        "x = torch.randn(2)\ntorch.from_numpy(np.ones(2)).exp()",
        "x = torch.ones(2)\ntorch.from_numpy(np.ones(2)).exp().sum().item()",
        "layer = torch.nn.Linear(2, 2)\ntorch.Tensor([1, 2]).exp()",
    ]
    for result in ck.compare_many(codes, TARGETS):
        result.expect("inconclusive")


def test_a_result_may_be_brought_back():
    ends = [".numpy()", ".sum().item()", ".cpu()", ".to('cpu')", ".tolist()", ".cpu().numpy()"]
    codes = [f"torch.ones(2).exp(){end}" for end in ends] + ["print(torch.ones(2).exp())"]
    for result in ck.compare_many(codes, TARGETS):
        result.expect()


def test_training_starts_from_shared_weights():
    assert ck.compare(TRAINING, TARGETS).expect()[1].used_gpu


def test_an_error_is_torchs_own():
    result = ck.compare("torch.ones(2) @ torch.ones(3)", TARGETS).expect()
    assert result[1].status == "raised"


def test_the_second_run_in_float64_tells_rounding_from_a_fault():
    code = "x = torch.tensor([1e3, 1e-1, 3e-4])\ny = {}\nx if x.is_cpu else y"
    ck.compare(code.format("(x + 999) - 999"), TARGETS).expect("same", "rounding")
    ck.compare(code.format("x * 1.001"), TARGETS).expect("value")


def test_a_worker_is_used_again_unless_its_state_changed():
    def pid(code=""):
        result = ck.compare(f"import os\n{code}\n[os.getpid(), torch.randn(2)]", TARGETS)
        return result[1].value[0]

    first = pid("torch.nn.Linear(2, 2)(torch.ones(2)).sum().backward()")
    assert pid("torch.set_default_dtype(torch.float64)") == first
    assert pid() != first


def test_tf32_is_off_unless_asked():
    code = "x = torch.full([256, 256], 1 + 2**-12)\n(x @ x)[0, 0]"
    ck.compare(code, TARGETS).expect()
    loose = ck.compare(code, TARGETS, tf32=True).expect("differs")
    assert loose[1].value == 256


def test_a_device_side_assert_does_not_reach_the_next_case():
    results = ck.compare_many(["torch.ones(2)[torch.tensor([5])]", "torch.ones(2)"], TARGETS)
    assert "device-side assert" in results[0][1].error["message"]
    results[1].expect()
