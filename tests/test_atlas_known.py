"""The shipped findings, and the widget and the page that show them."""

import random
import re

import pytest
from plain_scripts import Ran, run_forked, shows

import compatkit as ck
from compatkit.atlas import page
from compatkit.atlas.findings import SHIPPED


def test_the_shipped_atlas_is_whole_and_small():
    everything = ck.known()
    about = everything.about
    assert SHIPPED.stat().st_size < 1_000_000
    assert len(about["ops"]) == 636 and about["samples"] is None and len(about["dtypes"]) == 20
    assert all(op["reason"] for op in about["ops"].values() if op["status"] == "skipped")
    assert all(each.verdict == "differs" for each in everything)
    assert not re.search(r"site-packages|/home/|/root/|/tmp/", page())


def test_known_answers_for_every_kind_of_op():
    assert ck.known("narrow")[0].labels["finding"] == "value on an offset view"
    assert ck.known("F.relu").about["ops"].keys() == {"nn.functional.relu"}
    assert ck.known("torch.clip").about["ops"].keys() == {"clamp"}
    assert str(ck.known("isreal")).startswith("isreal: no difference in")
    assert str(ck.known("masked.sum")).startswith("masked.sum is absent from paddle")
    assert str(ck.known("sparse.mm")).startswith("sparse.mm was skipped: an input is a sparse")
    with pytest.raises(ck.UsageError, match="Did you mean 'conv1d'"):
        ck.known("conv1")


def test_100_random_findings_reproduce_without_compatkit():
    drawn = random.Random(1).sample(list(ck.known()), 100)
    sides = [run_forked(name, [f.to_script(name) for f in drawn]) for name in ("torch", "paddle")]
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
    tab.fill("#search", "relu nan")
    assert not tab.is_visible("[id='narrow']")
    relu = tab.locator("[id='nn.functional.relu']")
    relu.locator(".cells i").first.click()
    assert relu.get_by_text("paddle gives other values").is_visible()
    assert not relu.get_by_text("missing kernel").is_visible()
    relu.locator(".cells i.loud").first.click()
    assert relu.get_by_text("missing kernel").is_visible()
    assert tab.evaluate("document.documentElement.scrollWidth") <= 375
    assert tab.evaluate("getComputedStyle(document.body).color") == "rgb(255, 255, 255)"
    assert requests == [path.as_uri()] and not errors
