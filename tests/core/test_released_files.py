"""Results files that the second release saved open whole. Those files must never be remade."""

import json
import lzma
import math
from pathlib import Path

import pytest
from plain_scripts import run_forked

import compatkit as ck

FOLDER = Path(__file__).parents[1] / "data" / "second-release"
KINDS = {
    "results.jsonl": "Results",
    "sweep.jsonl": "Sweep",
    "audit.jsonl": "Audit",
    "models.jsonl": "ModelComparison",
    "atlas.jsonl.xz": "Atlas",
}
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def lines_of(path):
    opened = lzma.open if path.suffix == ".xz" else open
    with opened(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def lost(now, then, path="file"):
    """The places of `then` that `now` lacks or has otherwise. It may have gained fields."""
    if isinstance(then, dict) and isinstance(now, dict):
        pairs = [(key, now.get(key, ...), value) for key, value in then.items()]
    elif isinstance(then, list) and isinstance(now, list) and len(now) == len(then):
        pairs = zip(range(len(now)), now, then)
    else:
        return [] if repr(now) == repr(then) else [path]
    return [place for key, a, b in pairs for place in lost(a, b, f"{path}.{key}")]


@pytest.mark.parametrize("name", KINDS)
def test_a_file_opens_as_what_it_was_and_saves_without_loss(name, tmp_path):
    loaded, stored = ck.load(FOLDER / name), lines_of(FOLDER / name)
    assert type(loaded).__name__ == KINDS[name]
    records = [line for line in stored if "format" not in line]
    assert [each.verdict for each in loaded] == [each["verdict"] for each in records]
    assert lost([each.to_dict() for each in loaded], records) == []

    loaded.save(tmp_path / "again.jsonl")
    assert lost(lines_of(tmp_path / "again.jsonl"), stored) == []
    again = ck.load(tmp_path / "again.jsonl")
    assert str(loaded) and str(again) == str(loaded)
    assert loaded._repr_html_() and again._repr_html_() == loaded._repr_html_()
    assert ck.changes(FOLDER / name, tmp_path / "again.jsonl").exit_code == 0


@pytest.mark.parametrize("name", KINDS)
def test_each_record_is_shown_and_exported(name, tmp_path):
    loaded = ck.load(FOLDER / name)
    for each in loaded:
        text = " ".join(str(each).split())
        assert each.verdict in text and each.verdict in each._repr_html_()
        assert each.code in each.to_markdown() or not each.code.isprintable()
        if name != "models.jsonl":  # a layer's record has a title in the place of code
            compile(each.to_script(), "script.py", "exec")
            compile(each.to_pytest(), "test.py", "exec")
    loaded.to_csv(tmp_path / "out.csv")
    loaded.to_junit(tmp_path / "out.xml")
    assert len(loaded.to_frame()) == len(loaded)


def test_the_values_and_the_sentences_are_the_saved_ones():
    results = ck.load(FOLDER / "results.jsonl")
    assert results.about["title"] == "é"
    assert [each.dtype.name for each in results[0]["paddle"].value][4:6] == ["float16", "bfloat16"]
    assert results[2]["torch"].value[0].tolist() == [[4, 8], [6, 10]]
    nothing, true, huge, nan, *_ = results[3]["torch"].value
    assert (nothing, true, huge) == (None, True, -(2**200)) and math.isnan(nan)
    median = results[7].expect("value")
    assert [seen.value.item() for seen in median.observations] == [2, 2.5]
    assert " ".join(median.differences[0].text.split()) in " ".join(str(median).split())
    assert results[13]["torch"].error["type"] == "RuntimeError"
    assert "grad" in results[17].aspects and list(results[17]["paddle"].grads) == ["x"]
    assert [each[1].status for each in results[20:23]] == ["unavailable", "crash", "hang"]


def test_the_summaries_are_the_saved_ones():
    assert len(ck.load(FOLDER / "sweep.jsonl").where("differs", v=math.nan)) == 2
    audit = ck.load(FOLDER / "audit.jsonl")
    assert [each.labels["api"] for each in audit.findings] == ["Tensor.median"]
    assert ck.load(FOLDER / "models.jsonl").expect("differs").layer == "1"
    findings = ck.load(FOLDER / "atlas.jsonl.xz").findings
    assert {each.labels["op"] for each in findings} == {"narrow", "neg"}


def test_saved_functions_objects_and_layers_are_rebuilt():
    functions, objects, model = ck.load(FOLDER / "results.jsonl")[-3:]
    for at, framework in enumerate(("torch", "paddle")):
        scripts = [each.to_script(at) for each in (functions, objects, model)]
        printed = [ran.printed for ran in run_forked(framework, scripts)]
        assert f"{functions[at].value[0].tolist()}', 5, 4]" in printed[0]
        assert "[4, 'SLOW', 5, True, [2]]" in printed[1]
        assert "float32[1, 3] [[0.0, 2.413" in printed[2]
