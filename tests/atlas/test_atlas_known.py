"""The shipped findings, and the widget and the page that show them."""

import functools
import html
import random
import re

import pytest
from plain_scripts import Ran, run_forked, run_script, shows

import compatkit as ck
from compatkit.atlas import memory
from compatkit.atlas.card import STATES
from compatkit.cli import main

SCOPES = [
    "torch", "torch.nn", "torch.nn.init", "torch.nn.utils", "torch.optim", "torch.autograd",
    "torch.optim.lr_scheduler", "torch.distributions", "torch.utils.data",
]  # fmt: skip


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
    ("name", "state", "words"),
    [
        ("torch.isreal", "safe on what was tried", "agreed"),
        ("F.gumbel_softmax", "too few cases", "Paddle has no logits=, tau="),
        ("torch.clone", "same values, other memory", "its result can have other strides"),
        ("x.is_contiguous", "differs silently", "keep the layout"),
        ("torch.dsplit", "differs silently", "dsplit copies"),
        ("optimizer.param_groups", "absent", "Only its name"),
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


def test_a_card_lists_the_keywords_that_paddle_rejects_and_not_its_aliases():
    ck.compare("torch.clone(input=torch.ones(2))").expect("missing")
    ck.compare("torch.flatten(torch.ones(2, 2), start_dim=0)").expect("same")
    names = ck.known().about["names"]
    assert "input" in names["clone"]["rejected"] and "rejected" not in names["flatten"]
    assert "keyword: Paddle has no input=" in str(ck.known("F.log_softmax"))


def test_a_method_inherits_what_only_its_function_was_tried_on():
    assert ck.known("Tensor.narrow")[0].labels["finding"] == "value on an offset view"
    assert any(each.silent for each in ck.known("x.transpose_"))
    assert not any(each.silent for each in ck.known("torch.transpose"))


def test_a_methods_signatures_line_up():
    assert "paddle.Tensor.narrow(dim, start, length)" in str(ck.known("Tensor.narrow"))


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
            tries = (run_script(finding.to_script("paddle")) for _ in range(3))  # and not always
            sides[1][at] = next((e for e in tries if shows(finding, sides[0][at], e)), sides[1][at])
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
    ck.load(tmp_path / "found.jsonl").to_html(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text("utf-8") == ck.known(["narrow", "relu"]).to_html()


def test_the_page_in_a_browser_at_phone_width(chromium, tmp_path):
    path = tmp_path / "atlas.html"
    ck.known().to_html(path)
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


def test_another_name_vouches_for_nothing_that_was_not_compared():
    assert "no result was compared" in ck.known("torch.batch_norm").card.headline
    assert "no result was compared" not in ck.known("StepLR").card.headline


def test_the_kind_of_a_result_does_not_depend_on_its_rank():
    assert "only the values" in str(ck.compare("torch.ones(2, 3).max(1)"))


def test_the_atlas_finds_what_ordinary_calls_run_into():
    """Axes one by one, a factory without its dtype, and a write through an array."""
    found = ck.atlas(["flip", "full", "Tensor.numpy"], ["float32"]).findings
    assert {each.labels["op"] for each in found if each.silent} == {"flip", "full", "Tensor.numpy"}


def test_a_failing_backward_pass_is_not_counted_as_silent():
    tally = ck.atlas(["log"], ["float16"], grad=True).about["ops"]["log"]["apis"]["log"]
    assert tally["loud"] and "differs" not in tally


def test_a_distribution_differs_in_its_thin_tails():
    pairs = {
        "torch.randint(0, 100, (40_000,))": "paddle.randint(0, 101, [40_000])",
        "torch.randn(40_000)": "x = paddle.randn([40_000])\nx[:100] = float('nan')\nx",
        "torch.nn.functional.dropout(torch.ones(1000), 0.1)": "paddle.ones([1000]) / 0.9",
        "torch.randn(40_000) * (1 + 0j)": "paddle.randn([40_000]) * 1j",
    }
    for each in ck.compare_many([*pairs], paddle=[*pairs.values()], distribution=True):
        each.expect("value")


def test_a_findings_picture_is_captioned_with_what_was_tried():
    caption = str(ck.known("Tensor.median")[0]).split("\n")[1]
    assert re.fullmatch(r"with api = \S+, dtype = \w+, variant = \w+", caption)


def test_strides_and_copies_are_measured_as_the_cards_say():
    ops = {api: api for api in ("clone", "atleast_2d", "unsqueeze")}
    found = memory.differences(ops)
    assert found == {
        "clone": ["can have other strides"],
        "atleast_2d": ["is a copy on one side only"],
    }
    assert all(ck.known(api).card.name.get("memory") == found.get(api) for api in ops)
