"""The shipped findings, and the widget and the page that show them."""

import functools
import html
import lzma
import random
import re

import pytest
from plain_scripts import Ran, run_forked, run_script, shows

import compatkit as ck
from compatkit.atlas import page
from compatkit.atlas.card import STATES
from compatkit.atlas.shipped import SHIPPED
from compatkit.cli import main

SCOPES = [
    "torch", "torch.nn", "torch.nn.init", "torch.nn.utils", "torch.optim", "torch.autograd",
    "torch.optim.lr_scheduler", "torch.distributions", "torch.utils.data",
]  # fmt: skip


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


def test_every_public_name_has_an_answer():
    import torch

    for scope in SCOPES:
        owner = functools.reduce(getattr, scope.split(".")[1:], torch)
        names = getattr(owner, "__all__", None) or [n for n in dir(owner) if n[0].isupper()]
        for name in (each for each in names if each[0] != "_"):
            assert ck.known(f"{scope}.{name}").state in STATES
    for name in ck.known().about["names"]:
        assert ck.known(f"torch.{name}").card.api == name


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


@pytest.mark.parametrize(
    ("name", "state", "words"),
    [
        ("torch.isreal", "safe on what was tried", "agreed"),
        ("nn.LSTM", "differs silently", "batch"),
        ("F.log_softmax", "differs silently", "default: dim=None in torch, axis=-1 in Paddle"),
        ("unfold", "differs silently", "F.unfold (differs silently)"),
        ("optim.RMSprop", "differs silently", "alpha=0.99 in torch, rho=0.95 in Paddle"),
        ("nn.AdaptiveAvgPool2d", "raises", "example: layer = torch.nn.AdaptiveAvgPool2d("),
        ("StepLR", "has another name", "paddle.optimizer.lr.StepDecay"),
        ("masked.sum", "absent", "torch 2.13.0 and paddle 3.3.1"),
        ("torch.cuda.synchronize", "not measured", "Only its name was looked up"),
        ("torch.fx.symbolic_trace", "not measured", "not listed"),
    ],
)
def test_a_card_has_a_state_and_its_reasons(name, state, words):
    found = ck.known(name)
    assert found.state == state and words in str(found)
    assert found.card.headline in html.unescape(found._repr_html_())


def test_a_method_inherits_what_only_its_function_was_tried_on():
    assert ck.known("Tensor.narrow")[0].labels["finding"] == "value on an offset view"
    assert any(each.silent for each in ck.known("x.transpose_"))
    assert not any(each.silent for each in ck.known("torch.transpose"))


def test_released_ways_to_ask_still_work(capsys):
    assert ck.known("F.relu").about["ops"].keys() == {"nn.functional.relu"}
    assert ck.known("torch.clip").about["ops"].keys() == {"clamp"}
    assert ck.known("narrow, relu").about["ops"].keys() == {"narrow", "nn.functional.relu"}
    assert "an input is a sparse" in str(ck.known("sparse.mm"))
    with pytest.raises(ck.UsageError, match="Did you mean 'conv1d'"):
        ck.known("conv1")
    assert main(["known", "nn.LSTM", "F.pad"]) == 0 and main(["known", "nn.LSTN"]) == 2
    assert "torch.nn.LSTM: differs silently" in capsys.readouterr().out


def test_100_random_findings_reproduce_without_compatkit():
    drawn = random.Random(1).sample(list(ck.known()), 100)
    sides = [run_forked(name, [f.to_script(name) for f in drawn]) for name in ("torch", "paddle")]
    for at, finding in enumerate(drawn):
        if "crash" in finding.aspects:  # a damaged heap may show only as Python ends
            sides[1][at] = run_script(finding.to_script("paddle"))
    assert not [f.labels for f, a, b in zip(drawn, *sides) if not shows(f, a, b)]
    agreeing = Ran(0, "float32[1] [1.0]")
    assert not any(shows(each, agreeing, agreeing) for each in drawn)


def test_the_widget_searches_and_opens_a_cell():
    view = ck.known().browse()
    view.search.value = "narrow offset"
    name, float32, *_ = view.buttons[0]
    assert (name.description, float32.description) == ("narrow", "≠")
    float32.click()
    assert "value on an offset view" in view.detail.value and "<table" in view.detail.value
    view.search.value = "F.interpolate"
    assert view.buttons[0][0].description == "nn.functional.interpolate"
    view.search.value = "torch.cuda.synchronize"
    assert "not measured" in view.detail.value
    view.search.value = "no such thing"
    assert view.pager.label == "no op matches"


def test_saved_findings_make_the_same_page(tmp_path):
    ck.known(["narrow", "relu"]).save(tmp_path / "found.jsonl")
    assert page(ck.load(tmp_path / "found.jsonl")) == page(ck.known(["narrow", "relu"]))
    with pytest.raises(ck.UsageError, match="a page is made from"):
        page(ck.Results())


def test_the_page_in_a_browser_at_phone_width(chromium, tmp_path):
    path = tmp_path / "atlas.html"
    path.write_text(page(), encoding="utf-8")
    tab = chromium.new_page(viewport={"width": 375, "height": 700}, color_scheme="dark")
    requests, errors = [], []
    tab.on("request", lambda request: requests.append(request.url))
    tab.on("pageerror", errors.append)
    tab.goto(path.as_uri())
    assert tab.get_attribute(".op", "data-state") == "differs"
    tab.fill("#search", "F.interpolate")
    assert tab.is_visible("[id='nn.functional.interpolate']") and not tab.is_visible(
        "[id='narrow']"
    )
    tab.fill("#search", "torch.cuda.synchronize()")
    assert tab.get_by_text("torch.cuda.synchronize: not measured").is_visible()
    tab.fill("#search", "relu nan")
    assert not tab.is_visible("[id='narrow']")
    relu = tab.locator("[id='nn.functional.relu']")
    relu.locator(".cells i").first.click()
    assert relu.get_by_text("paddle gives other values").first.is_visible()
    assert not relu.get_by_text("missing kernel").first.is_visible()
    relu.locator(".cells i.loud").first.click()
    assert relu.get_by_text("missing kernel").first.is_visible()
    assert tab.evaluate("document.documentElement.scrollWidth") <= 375
    assert tab.evaluate("getComputedStyle(document.body).color") == "rgb(255, 255, 255)"
    assert requests == [path.as_uri()] and not errors
