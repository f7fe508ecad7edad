"""cuda_as_cpu=True, on the real frameworks."""

import argparse

import pytest

import compatkit as ck
from compatkit.options import add_options, read_options

CUDA = "torch.ones(2).cuda()"
SAME = [
    CUDA,
    "torch.ones(2).cuda(0) + torch.ones(2).to('cuda') + torch.ones(2).to(device='cuda:1')",
    "torch.ones(2).to('cuda', torch.float64)",
    "torch.randn(2, device='cuda:0') + torch.tensor([1.0, 2], device='cuda')",
    "device = torch.device('cuda')\ntorch.arange(3, device=device).to(device)",
    "torch.zeros_like(torch.ones(2), device='cuda')",
    "torch.nn.Linear(2, 2).cuda()(torch.ones(2).cuda())",
    "torch.nn.Conv1d(1, 1, 1, device='cuda').to(torch.device('cuda'))(torch.ones(1, 1, 2))",
    "torch.ones(2).pin_memory() + torch.ones(2, pin_memory=True)",
    "torch.cuda.set_device(0)\ntorch.cuda.synchronize()\ntorch.cuda.empty_cache()\ntorch.ones(2)",
    "with torch.cuda.device(0):\n    x = torch.ones(2).cuda(torch.cuda.current_device())\nx",
    "torch.cuda.manual_seed(1)\ntorch.cuda.manual_seed_all(1)\ntorch.randn(2, device='cuda')",
    "torch.cuda.FloatTensor([1, 2]), torch.cuda.LongTensor([1])",
    "with torch.autocast('cuda'):\n    y = torch.ones(2, 2).cuda() @ torch.ones(2, 2)\ny",
    "with torch.autocast('cuda', torch.bfloat16):\n    y = torch.ones(2, 2) @ torch.ones(2, 2)\ny",
    "torch.Generator('cuda').manual_seed(3).initial_seed(), torch.ones(1)",
    "with torch.device('cuda'):\n    x = torch.ones(2)\nx",
    "torch.nn.functional.dropout(torch.ones(9).cuda())",
]
ONLY_TORCH = [
    "torch.ones(2).to(0)",
    "torch.ones(2).cuda(non_blocking=True)",
    "torch.nn.Linear(1, 1).to(0).weight",
    "torch.ones(2).type('torch.cuda.FloatTensor').is_cpu",
]


@pytest.mark.parametrize("grad", [False, True])
def test_cuda_code_runs_in_both_frameworks(grad):
    for result in ck.compare_many(SAME[6:7] if grad else SAME, cuda_as_cpu=True, grad=grad):
        assert result.expect()[1].status == "returned", result
        assert "run on the CPU" in str(result)


def test_what_paddle_lacks_still_shows():
    for result in ck.compare_many(ONLY_TORCH, cuda_as_cpu=True):
        assert result.expect("differs")[0].status == "returned"


@pytest.mark.parametrize(
    ("code", "verdict"),
    [
        ("(x.cuda() * 2).sum().backward()\nx.grad", "inconclusive"),
        ("(x * 2).cpu().sum().backward()\nx.grad", "inconclusive"),
        ("y = x.detach().to('cuda')\nold = y.cpu()\ny.add_(x.detach())\ny - old", "inconclusive"),
        ("y = torch.ones(2).cuda()\ny.add_(y)\ny.cpu()", "same"),
        ("loss = (x * 2).sum()\nshown = loss.cpu()\nloss.backward()\nx.grad", "same"),
        ("m = torch.nn.Linear(2, 1).cuda()\nm(x).sum().backward()\nm.bias.grad", "same"),
    ],
)
def test_a_move_is_a_copy_on_a_real_gpu(code, verdict):
    result = ck.compare(f"x = torch.ones(2, requires_grad=True)\n{code}", cuda_as_cpu=True)
    assert result.verdict == verdict, result
    assert ("a move between devices" in str(result)) == (verdict != "same")


def test_paddles_own_spellings():
    sides = [
        "paddle.to_tensor([1.0, 1], place=paddle.CUDAPlace(0))",
        "paddle.ones([2]).to('gpu:0').cuda(blocking=False)",
        "paddle.device.synchronize()\npaddle.device.cuda.empty_cache()\npaddle.ones([2])",
        "paddle.set_device('gpu')\npaddle.ones([2])",
    ]
    for result in ck.compare_many([CUDA] * len(sides), paddle=sides, cuda_as_cpu=True):
        result.expect()


def test_it_ends_with_the_case():
    from compatkit.preparing.make import make_case
    from compatkit.running.runner import run_many

    code = "x = torch.ones(2, requires_grad=True)\nx.cuda() * 2"
    settings = [(True, True), (False, True), (True, True), (False, False), (True, False)]
    records = run_many([make_case(code, cuda_as_cpu=on, grad=grad) for on, grad in settings])
    for (on, _), record in zip(settings, records):
        assert {seen.status for seen in record.observations} == {"returned" if on else "raised"}


def test_the_option_reaches_every_entry_point():
    parser = argparse.ArgumentParser()
    add_options(parser)
    assert read_options(parser.parse_args(["--cuda-as-cpu"])) == {"cuda_as_cpu": True}
    result = ck.compare(CUDA, ["torch", "paddle", "paddle:compat"], cuda_as_cpu=True).expect()
    assert "cuda_as_cpu=True" in result.to_pytest() and "cuda_as_cpu=True" in result.to_script(0)
    assert ck.trace(f"x = {CUDA}\nx + 1", cuda_as_cpu=True).verdict == "same"
    ck.sweep("torch.ones(n).cuda()", n=[1], cuda_as_cpu=True)[0].expect()
