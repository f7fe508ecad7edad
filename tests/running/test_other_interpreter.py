"""Paddle 3.2.0, in an environment that has neither compatkit nor torch."""

import os
import subprocess

import numpy as np
import pytest

import compatkit as ck

SPLIT = "torch.arange(5).split_with_sizes([2, 3])"


@pytest.fixture(scope="module")
def old(require):
    python = os.environ.get("COMPATKIT_OLD_PADDLE")
    require(python, "COMPATKIT_OLD_PADDLE does not name a Python that has paddlepaddle 3.2.0")
    return ck.Target("paddle", python=python, name="old")


def test_two_releases_side_by_side(old):
    assert subprocess.run([old.python, "-Ic", "import compatkit"], capture_output=True).returncode
    r = ck.compare(SPLIT, ["torch", old, "paddle"]).expect("missing")
    assert [outcome.verdict for outcome in r.outcomes] == ["differs", "same"]
    assert r["old"].version == "3.2.0" != r["paddle"].version


def test_views_gradients_and_weights_cross_over(old):
    x = np.arange(12, dtype="float32").reshape(3, 4)[1:, ::2]
    r = ck.assert_same("torch.nn.Linear(2, 3)(x * x)", ["torch", old], inputs={"x": x}, grad=True)
    assert r["old"].grads["x"]["shape"] == [2, 2]
    ck.assert_same("torch.tensor([1.5], dtype=torch.bfloat16)", ["torch", old])


def test_changes_between_the_releases(old, tmp_path):
    codes = [SPLIT, "torch.arange(4)[1:].narrow(0, 0, 1)", "torch.ones(2) + 1"]
    ck.compare_many(codes, ["torch", old]).save(tmp_path / "old.jsonl")
    new = ck.compare_many(codes)
    upgrade = ck.changes(tmp_path / "old.jsonl", new)
    assert [(change.kind, change.code) for change in upgrade] == [("fixed", SPLIT)]
    assert (upgrade.unchanged, upgrade.exit_code) == (2, 0)
    downgrade = ck.changes(new, tmp_path / "old.jsonl")
    assert ([change.kind for change in downgrade], downgrade.exit_code) == (["broke"], 1)


def test_an_interpreter_without_the_framework_is_inconclusive(old):
    r = ck.compare("1", [ck.Target("torch", python=old.python), old]).expect("inconclusive")
    assert "torch is not installed" in str(r)


def test_a_paddle_that_is_too_old_is_named(monkeypatch):
    import paddle

    from compatkit.core.wire import Unchecked
    from compatkit.worker.adapters.paddle import Paddle

    monkeypatch.setattr(paddle, "__version__", "0.0.0")  # a build from source
    assert Paddle().name == "paddle"
    for version in ("2.6.2", "3.1.1"):
        monkeypatch.setattr(paddle, "__version__", version)
        with pytest.raises(Unchecked, match=f"paddle {version} is too old"):
            Paddle()


def test_tf32_is_set_on_a_build_that_lacks_its_flags():
    import paddle

    from compatkit.worker.adapters.paddle import allow_tf32

    with pytest.raises(ValueError, match="cannot set its value"):
        paddle.set_flags({"FLAGS_cudnn_allow_tf32": False})
    allow_tf32(False)
