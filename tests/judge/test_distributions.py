"""`distribution=True`: results compared as samples."""

import numpy as np
import pytest

import compatkit as ck
from compatkit.judge.distributions import distance

N = 40_000
CHANNELS = "torch.nn.functional.dropout2d(torch.ones(8, 5, 30, 30))"
COLUMNS = f"torch.randn({N}, 2) * torch.tensor"


@pytest.mark.parametrize(
    ("code", "port", "verdict"),
    [
        (f"torch.poisson(torch.full([{N}], 3.0))", None, "same"),
        (f"torch.nn.functional.dropout(torch.ones({N}), 0.3)", None, "same"),
        ("torch.nn.Embedding(400, 100).weight", None, "differs"),
        (f"torch.randn({N})", f"paddle.randn([{N}]) * 1.15", "differs"),
        (f"torch.randn({N})", f"paddle.randn([{N}]).clip(-1.8, 1.8)", "differs"),
        (f"torch.rand({N}), 1", f"paddle.rand([{N}]), 2", "differs"),
        (f"torch.rand({N})", f"paddle.rand([{N}], 'float64')", "differs"),
        (CHANNELS, None, "inconclusive"),
        (CHANNELS, "paddle.nn.functional.dropout(paddle.ones([8, 5, 30, 30]))", "inconclusive"),
        (f"{COLUMNS}([1.0, 3])", f"{COLUMNS}([3.0, 1])".replace("torch", "paddle"), "inconclusive"),
        ("torch.randn(200, 200)", None, "same"),
        ("torch.rand(20)", None, "inconclusive"),
        (f"x = torch.rand({N})", None, "inconclusive"),
    ],
)
def test_each_side_draws_its_own_numbers(code, port, verdict):
    assert ck.compare(code, paddle=port, distribution=True).verdict == verdict


def test_the_next_case_shares_its_numbers_again_and_a_result_saves(tmp_path):
    drawn = ck.compare_many([f"torch.randn({N})"], distribution=True)
    assert ck.compare("torch.randn(3)").verdict == "same"
    drawn.save(tmp_path / "r.jsonl")
    (loaded,) = ck.load(tmp_path / "r.jsonl")
    assert loaded.case.distribution and "agree in distribution" in str(loaded)
    with pytest.raises(ck.UsageError, match="takes no grad"):
        ck.compare("torch.randn(3)", distribution=True, grad=True)


def test_the_bound_gives_no_more_false_alarms_than_it_says():
    random, n, rate = np.random.default_rng(0), 1000, 0.05
    bound = np.sqrt(np.log(2 / rate) / n)
    gaps = [distance(*np.sort(random.normal(size=(2, n))), 0) for _ in range(2000)]
    assert 0.02 < np.mean(np.array(gaps) > bound) <= rate * 1.2


def test_a_sweep_takes_it_as_an_option_or_as_an_axis():
    (drawn,) = ck.sweep("torch.poisson(torch.ones(n))", n=[N], distribution=True)
    assert drawn.verdict == "same"
    assert len(ck.sweep("torch.ones(distribution)", distribution=[1, 2])) == 2
