"""The entries: their templates, and that they agree with the shipped findings."""

import ast

import pytest

import compatkit as ck
from compatkit.atlas.publish import cause_key, written_cause
from compatkit.knowledge import arguments
from compatkit.knowledge.entries import entries, paddles_keywords, spellings_of
from compatkit.knowledge.helpers import catalogue, free_names
from compatkit.knowledge.spellings import arguments_of


@pytest.mark.parametrize(
    ("api", "call", "written"),
    [
        ("Tensor.narrow", "_0.narrow(-2, 1, 2)", "_0[..., 1:3, :]"),
        ("Tensor.narrow", "_0.narrow(1, a, b)", "_0[:, a:][:, :b]"),
        ("Tensor.narrow", "_0.narrow(0, 0, n)", "_0[0:n]"),
        ("Tensor.narrow", "_0.narrow(d, 1, 2)", None),
        ("nn.MaxPool2d", "f(2, ceil_mode=c)", "paddle.nn.MaxPool2D(2, ceil_mode=c)"),
        ("nn.MaxPool2d", "f(2, dilation=2)", None),
        ("nn.GRU", "f(1, 2, batch_first=True)", "paddle.nn.GRU(1, 2)"),
        ("nn.BatchNorm1d", "f(2, momentum=0.3)", "paddle.nn.BatchNorm1D(2, momentum=0.7)"),
        ("rsub", "f(a + 1, b)", "b - (a + 1)"),
        ("Tensor.tile", "_0.tile(1, 2, 3)", "_0.tile([1, 2, 3])"),
    ],
)
def test_a_template_is_filled_in_or_refuses(api, call, written):
    texts = (each.write(*arguments_of(call)) for each in spellings_of(api))
    assert next(filter(None, texts), None) == written


def test_every_spelling_explains_itself_and_names_only_what_is_there():
    for each in (spelling for entry in entries().values() for spelling in entry.spellings):
        known = {
            *each.signature.parameters,
            *catalogue().definitions,
            "along",
            *vars(__import__("builtins")),
        }
        assert {*free_names(ast.parse(each.paddle))} <= known, each.paddle
        assert each.remedy.why.endswith(".")


def test_the_shipped_causes_are_those_of_the_entries():
    used = set()
    for each in ck.known():
        assert written_cause(each) in ("", each.labels["cause"])
        used |= {(each.labels["op"], key) for key in (cause_key(each), each.labels["finding"])}
    assert {(op, key) for op, entry in entries().items() for key in entry.causes} <= used


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("nn.modules.loss.MSELoss", "nn.MSELoss"),
        ("nn.init.xavier_uniform", "nn.init.xavier_uniform_"),
        ("nn.init.calculate_gain", "nn.init.calculate_gain"),
        ("nn.quantized.Conv2d", "nn.quantized.Conv2d"),
        ("nn.utils.parametrizations.weight_norm", "nn.utils.parametrizations.weight_norm"),
    ],
)
def test_an_old_name_becomes_todays_and_no_other(old, new):
    assert arguments.current_name(old) == new


def test_a_setting_has_paddles_keyword():
    assert paddles_keywords("nn.AvgPool2d", "count_include_pad", True) == "exclusive=False"
    assert paddles_keywords("nn.LogSoftmax", "dim", 1) == "axis=1"


@pytest.mark.parametrize(
    "api", ["F.lp_pool1d", "linalg.cross", "nn.GRUCell", "F.fractional_max_pool2d", "tensordot"]
)
def test_a_fault_that_other_options_or_sizes_show_is_on_the_card(api):
    assert ck.known(api).state == "differs silently"


def test_a_card_is_safe_only_on_several_cases():
    assert ck.known("Tensor.dim").state == "too few cases"
    assert ck.known("lstm").card.api == "nn.LSTM"


def test_a_card_says_when_another_version_is_installed(monkeypatch):
    monkeypatch.setattr("importlib.metadata.version", lambda _: "9.9")
    assert "not measured with torch 9.9 and paddle 9.9" in str(ck.known("narrow"))


def test_a_card_as_text_has_the_helpers_that_it_names():
    text = str(ck.known("nn.BatchNorm2d"))
    assert "layer = BatchNorm2d(" in text and "class BatchNorm2d(BatchNorm):" in text
