"""The shipped findings, the spellings that find them, and Paddle's names."""

import lzma
import re

import pytest

import compatkit as ck
from compatkit.core.targets import Target
from compatkit.knowledge import findings
from compatkit.knowledge.matching import possible_cause
from compatkit.knowledge.renames import Renames
from compatkit.knowledge.shipped import SHIPPED


def test_the_shipped_atlas_is_whole_and_small():
    everything = ck.known()
    about = everything.about
    assert SHIPPED.stat().st_size < 2_000_000
    assert about["samples"] is None and about["grad"] and len(about["dtypes"]) == 20
    assert all(op["reason"] for op in about["ops"].values() if op["status"] == "skipped")
    assert all(each.verdict == "differs" for each in everything)
    assert all(re.fullmatch(r".{15,260}[.]", each.labels["cause"]) for each in everything)
    assert not re.search(
        r"site-packages|/home/|/root/|/tmp/", lzma.decompress(SHIPPED.read_bytes()).decode()
    )


@pytest.mark.parametrize(
    ("api", "spellings"),
    [
        ("nn.LSTM", "nn.LSTM torch.nn.LSTM LSTM nn.LSTM(2,3) torch.nn.modules.rnn.LSTM"),
        ("nn.functional.interpolate", "F.interpolate interpolate functional.interpolate"),
        ("Tensor.view", "x.view .view Tensor.view torch.Tensor.view view view()"),
        ("nn.BatchNorm2d", "paddle.nn.BatchNorm2D batchnorm2d"),
        ("optim.lr_scheduler.StepLR", "lr_scheduler.StepLR StepLR"),
        ("distributions.Normal", "torch.distributions.normal.Normal D.Normal"),
        ("Tensor.__floordiv__", "// x//y"),
        ("nn.Module.training", "self.training model.training"),
        ("autograd.Function", "ctx.save_for_backward ctx.saved_tensors"),
        ("nn.Module.eval", "model.eval nn.Linear.eval"),
        ("optim.Optimizer.zero_grad", "optimizer.zero_grad optim.Adam.zero_grad"),
    ],
)
def test_any_usual_spelling_names_an_api(api, spellings):
    assert {ck.known(each).card.api for each in spellings.split()} == {api}


def test_the_object_itself_names_it_too():
    import torch

    F = torch.nn.functional
    things = torch.nn.LSTM, F.pad, F.gelu, F.max_pool2d, torch.narrow, torch.Tensor.split
    apis = [ck.known(each).card.api.replace("nn.functional", "F") for each in things]
    assert apis == ["nn.LSTM", "F.pad", "F.gelu", "F.max_pool2d", "narrow", "Tensor.split"]
    assert ck.known(torch.linalg.norm).card.api == "linalg.norm"


def test_the_spellings_of_model_code():
    for spelling, api in {
        "self.weight.data.zero_()": "Tensor.zero_",
        "self.register_buffer": "nn.Module.register_buffer",
        "@torch.no_grad()": "no_grad",
        "x[:, 1]": "Tensor.__getitem__",
        "x[0] = 1": "Tensor.__setitem__",
        "nn.LSTM.forward": "nn.LSTM",
        "D.Categorical.log_prob": "distributions.Categorical",
    }.items():
        assert ck.known(spelling).card.api == api
    with pytest.raises(ck.UsageError, match="is a module"):
        ck.known("torch.nn")
    with pytest.raises(ck.UsageError, match="no public API"):
        ck.known("np.linalg.norm")


def test_absent_is_not_said_of_what_paddle_has():
    paddle = Renames(Target("paddle"))
    paddle.look_up(same := ["Tensor.__iadd__", "Tensor.__ior__", "Tensor.__iter__"])
    assert [paddle.other_name(each) for each in same] == [f"paddle.{each}" for each in same]
    assert paddle.other_name("special.i1") == "paddle.i1"
    assert paddle.built_on(["Tensor.det", "xlogy"]) == {"Tensor.det": "linalg.det"}


def test_a_copy_is_blamed_only_where_something_is_written():
    start = "x = torch.arange(6.0).reshape(2, 3)\n"
    for end in ("numpy()", "tolist()", "expand(2, 2, 3)"):
        shown = str(ck.compare(f"{start}x.flip(0, 1).{end}"))
        assert "possible cause" not in shown or "Tensor.flip" in shown
    assert "Tensor.expand" in str(ck.compare(f"{start}y = x.expand(2, 2, 3)\nx[0] = 9\ny * 1"))


def test_a_findings_title_agrees_with_what_its_record_shows():
    for each in ck.known():
        assert each.labels["finding"].startswith(findings.kind(each))
        assert ("in the last digits" in each.labels["finding"]) == findings.is_slight(each)


def test_a_cause_is_named_only_in_the_circumstances_that_it_needs():
    relu = "torch.nn.functional.relu(torch.tensor([1.0, {}]))"
    with_nan, without = ck.compare_many(
        [relu.format("float('nan')"), relu.format(2)], paddle=[None, "paddle.zeros([2])"]
    )
    assert "NaN" in possible_cause(with_nan)
    assert without.aspects == ["value"] and "NaN" not in possible_cause(without)
