"""The results format. data/results-v1.jsonl was written by 0.1.0 and must never be remade."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import compatkit as ck
from compatkit.core import storage
from compatkit.core.record import Record
from compatkit.core.wire import ITEMSIZE
from compatkit.judge.diff import judge_without_reruns
from compatkit.preparing.make import make_case
from compatkit.worker.adapters.base import NUMPY
from compatkit.worker.values import Encoder

VERSION_1 = Path(__file__).parents[1] / "data" / "results-v1.jsonl"
EVERY_KIND = [
    *(f"torch.tensor([[0.5, 1], [2, 100]]).to(torch.{dtype})" for dtype in ITEMSIZE),
    "torch.tensor([float('nan'), float('-inf'), -0.0]), torch.zeros(0, 3), torch.tensor(1)",
    "torch.arange(12).reshape(3, 4)[1:, ::2].t(), np.arange(3)",
    "None, True, -2**200, float('nan'), -0.0, complex(1, float('inf')), b'\\0\\xff', range(3)",
    "{'$bytes': 'é\\ud800\\u2028\\n', 'format': [torch.float32, torch.ones(1).device, {1, 2}]}",
    "x = torch.ones(2); print(x, 1); x.add_(1); y = 2",
    "torch.nn.Linear(2, 1)(torch.ones(2))",
    "object()",
    "torch.ones(2).reshape(3)",
    "import os; os.abort()",
]


@pytest.fixture(scope="module")
def results():
    inputs = {"x": np.arange(6.0)[1::2], "more": {"k": [1j, None]}}
    absent = ck.Target("paddle", python="/no/such/python", name="gone")
    records = [
        *ck.compare_many(EVERY_KIND),
        ck.compare("x * x", paddle="x * 2", inputs=inputs, grad=True, strict=True, atol=0),
        ck.compare("1", ["torch", absent], numpy="1"),
    ]
    return ck.Results(records, {"title": "é"})


def contents(records):
    """By repr, so that NaN equals NaN, and -0.0 is not 0.0 nor 1 True."""
    return [repr((r.case, r.observations, r.outcomes)) for r in records]


@pytest.mark.parametrize("name", ["run.jsonl", "run.jsonl.xz"])
def test_every_kind_of_value_survives(results, tmp_path, name):
    results.save(tmp_path / name)
    loaded = ck.load(tmp_path / name)
    assert contents(loaded) == contents(results)
    assert [str(r) for r in loaded] == [str(r) for r in results]
    assert loaded.about["title"] == "é"
    statuses = {seen.status for r in loaded for seen in r.observations}
    assert statuses >= {"returned", "raised", "crash", "unavailable"}


def test_the_file_is_strict_json_lines(results, tmp_path):
    results.save(tmp_path / "run.jsonl")
    lines = (tmp_path / "run.jsonl").read_text(encoding="utf-8").splitlines()
    header, *records = (json.loads(line, parse_constant=pytest.fail) for line in lines)
    assert (header["format"], header["version"]) == ("compatkit-results", 1)
    assert [record["verdict"] for record in records] == [r.verdict for r in results]


PLAIN = st.none() | st.booleans() | st.integers() | st.floats() | st.complex_numbers() | st.binary()


@settings(max_examples=100, derandomize=True, database=None, deadline=None)
@given(
    st.recursive(PLAIN, lambda inner: st.lists(inner) | st.dictionaries(PLAIN, inner), max_leaves=8)
)
def test_any_plain_value_survives(value):
    seen = ck.Observation("numpy", "returned", Encoder(NUMPY).encode(value))
    record = judge_without_reruns(make_case("value"), [seen, seen])
    assert contents([Record.from_dict(json.loads(storage.line(record)))]) == contents([record])


def test_a_file_cut_anywhere_gives_its_whole_records(results, tmp_path):
    path = tmp_path / "run.jsonl"
    results[:3].save(path)
    data = path.read_bytes()
    for end in range(data.index(b"\n") + 2, len(data), 97):
        path.write_bytes(data[:end])
        whole = data[: end + 1].count(b"\n") - 1
        damaged = []
        assert contents(storage.read(path, damaged)) == contents(results[:whole])
        assert damaged == ([] if b"\n" in data[end - 1 : end + 1] else [whole + 2])


@pytest.mark.parametrize("name", ["run.jsonl", "run.jsonl.xz"])
def test_loading_a_cut_file_warns(results, tmp_path, name):
    path = tmp_path / name
    results.save(path)
    path.write_bytes(path.read_bytes()[:-150])
    with pytest.warns(UserWarning, match="cut or damaged"):
        loaded = ck.load(path)
    assert 0 < len(loaded) < len(results)
    assert contents(loaded) == contents(results[: len(loaded)])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_again_on_windows_loads(tmp_path, encoding):
    path = tmp_path / "run.jsonl"
    path.write_text(VERSION_1.read_text(encoding="utf-8") + "\n", encoding, newline="\r\n")
    assert contents(ck.load(path)) == contents(ck.load(VERSION_1))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a,b\n1,2\n", "not a compatkit results file"),
        (b'{"cells": []}\n', "not a compatkit results file"),
        (b"\x80\x04\x95\x00pickled", "not a compatkit results file"),
        (b'{"format": "compatkit-results", "version": 2}\n', "version 2.*Upgrade"),
        (b"", "run.jsonl"),
    ],
)
def test_foreign_and_newer_files_are_refused(tmp_path, data, message):
    (tmp_path / "run.jsonl").write_bytes(data)
    with pytest.raises(ck.UsageError, match=message):
        ck.load(tmp_path / "run.jsonl")


def holds(now, then):
    """Whether all of `then` is in `now`, which may have gained fields."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_version_1_file_opens_whole():
    loaded = ck.load(VERSION_1)
    stored = list(map(json.loads, VERSION_1.read_text(encoding="utf-8").splitlines()[1:]))
    assert holds([r.to_dict() for r in loaded], stored)
    assert all(r.verdict in str(r) and r.verdict in r._repr_html_() for r in loaded)
    narrow, plain, gradient, missing, crash = loaded
    assert narrow.expect("value")["paddle"].value.tolist() == [1, 2]
    assert narrow.labels == {"dim": 0}
    half, huge, nan, *rest = plain.expect()["torch"].value
    assert (half.dtype.name, half.tolist(), huge) == ("bfloat16", [1.5], 2**70) and math.isnan(nan)
    assert rest == [1j, b"\xff", {"é": None}]
    assert gradient.expect("value", "grad").case.sides == {"paddle": "torch.nn.Linear(2, 1)(x) * 2"}
    assert missing.expect("missing")["paddle"].error["type"] == "AttributeError"
    assert crash.expect("crash")["paddle"].reason == "crashed (SIGABRT)"
