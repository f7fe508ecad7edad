"""Damaged results files, and sweeps and atlases coming back as what they were."""

import json
import random
from pathlib import Path

import pytest

import compatkit as ck
from compatkit.core import storage
from compatkit.knowledge.shipped import SHIPPED

HEADER, *LINES = (Path(__file__).parents[1] / "data" / "results-v1.jsonl").read_text().splitlines()
GONE = object()
WRONG = [GONE, None, True, -1, 10**6, 1.5, "", [], [1], {}, {"$bytes": "AA=="}, {"$float": "nan"}]
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def places(data, path=()):
    if isinstance(data, (dict, list)):
        for key, member in data.items() if isinstance(data, dict) else enumerate(data):
            yield (*path, key)
            yield from places(member, (*path, key))


def changed(line, path, value):
    holder = data = json.loads(line)
    for key in path[:-1]:
        holder = holder[key]
    if value is GONE:
        del holder[path[-1]]
    else:
        holder[path[-1]] = value
    return json.dumps(data)


def todays_lines():
    codes = [
        "print('mean', torch.tensor([1.0, V]), V)",
        "open('out.txt', 'w').write(f'{V}'); _x = V",
        "torch.nn.Linear(1, 1)(torch.ones(1)), object(), V",
        "1 / (V - 1)",
    ]
    ours, theirs = ([code.replace("V", value) for code in codes] for value in "12")
    return list(map(storage.line, ck.compare_many(ours, paddle=theirs)))


@pytest.mark.parametrize("lines", [lambda: LINES, todays_lines], ids=["version 1", "today"])
def test_a_damaged_record_is_refused_or_can_be_shown_diffed_and_exported(
    lines, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    trials = [(line, at, v) for line in lines() for at in places(json.loads(line)) for v in WRONG]
    for line, path, value in random.Random(0).sample(trials, 1500):
        try:
            record = ck.Comparison.of(storage.record(json.loads(changed(line, path, value))))
        except ValueError:
            continue
        assert str(record) and record._repr_html_() and record.to_markdown() and record.to_pytest()
        assert str(ck.changes([storage.record(json.loads(line))], [record]))
        assert storage.line(record)


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        (("observations", 1, "result", "shape"), [7], r"observations\[1\]: result cannot be read"),
        (("observations", 0, "result", "dtype"), "float33", "has a dtype that is unknown"),
        (("observations", 0, "result", "shape"), "2", r"`array`.*observations\[0\].result.shape"),
        (("outcomes", 0, "differences", 0, "details", "position"), 99, "the place of a difference"),
        (("observations", 1, "status"), "", r"observations\[1\] has a status that is unknown"),
        (("outcomes", 0, "verdict"), "same", "belie its verdict"),
        (("labels", "dim"), json.loads("[" * 300 + "]" * 300), "nested too deeply"),
        (("code",), GONE, "missing required field `code`"),
    ],
)
def test_the_warning_names_the_damage(tmp_path, path, value, words):
    file = tmp_path / "run.jsonl"
    file.write_text("\n".join([HEADER, changed(LINES[0], path, value), "[" * 10**5, LINES[1]]))
    with pytest.warns(UserWarning, match=f"2 cut or damaged .* line 2 .*{words}"):
        assert len(ck.load(file)) == 1


def test_the_note_init_is_no_difference_even_when_strict():
    result = ck.compare("torch.nn.Embedding(9, 9)(torch.tensor([1])).tolist()", strict=True)
    loaded = storage.record(json.loads(storage.line(result)))
    assert (loaded.verdict, loaded.notes) == ("same", ["init"])


def test_what_a_later_release_adds_is_tolerated():
    line = changed(
        LINES[0], ("observations", 0, "tensors"), {"x": {"kind": "new", "changed": None}}
    )
    line = changed(changed(line, ("more",), [{}]), ("observations", 1, "more"), [1])
    record = storage.record(json.loads(line))
    assert record.verdict == "differs" and record.to_dict()["observations"][1]["more"] == [1]


def assert_alike(loaded, original):
    assert type(loaded) is type(original) and len(loaded) == len(original)
    assert (str(loaded), loaded._repr_html_()) == (str(original), original._repr_html_())


def test_a_sweep_comes_back(tmp_path):
    sweep = ck.sweep("torch.sign(torch.full(shape, v))", shape=[(1,)], v=[1.5, float("nan")])
    sweep.save(file := tmp_path / "sweep.jsonl")
    assert_alike(ck.load(file), sweep)
    file.write_text(file.read_text().replace('"shape":"(1,)",', "", 1))
    with pytest.warns(UserWarning, match="not on the axis 'shape'"):
        assert type(ck.load(file)) is ck.Results


def test_findings_come_back_and_lost_ones_never_read_as_agreement(tmp_path):
    assert_alike(ck.load(SHIPPED), ck.known())
    ck.known("narrow").save(file := tmp_path / "found.jsonl")
    file.write_text(file.read_text().splitlines()[0])
    with pytest.warns(UserWarning, match="lacks some findings"):
        assert type(ck.load(file)) is ck.Results


def test_an_atlas_comes_back(tmp_path):
    journal, saved, old = (tmp_path / name for name in ("journal", "saved.xz", "old"))
    atlas = ck.atlas(["narrow", "neg"], "float32", samples=3, path=journal)
    atlas.save(saved)
    for file in (journal, saved):
        assert_alike(ck.load(file), atlas)
        assert ck.load(file).to_html() == atlas.to_html()
    storage.write(old, atlas, atlas.about)  # as 0.1.0 saved it: the cases alone
    loaded = ck.load(old)
    assert type(loaded) is type(atlas) and len(loaded) == len(atlas) and loaded.to_html()
    assert [row.state for row in loaded.table.rows] == [row.state for row in atlas.table.rows]

    whole = journal.read_text()
    for damage in (('"code":', '"cod":'), ('"left_out":', '"left":')):
        journal.write_text(whole.replace(*damage, 1))
        with pytest.raises(ck.UsageError, match="cannot be resumed"):
            ck.atlas(["narrow", "neg"], "float32", samples=3, path=journal)


@pytest.mark.parametrize(
    "code, port",
    [
        (
            "import pandas\nv = torch.arange(6)[2:].narrow(0, 1, 2).tolist()\n"
            "print(pandas.DataFrame({'v': v}))",
            None,
        ),
        ("y = torch.ones(3)", "paddle.zeros([3])"),
        ("y = [torch.ones(3), torch.ones(2)]", "[paddle.ones([3]), paddle.zeros([2])]"),
        ("torch.ones(3)", "print(paddle.zeros([3]))"),
    ],
)
def test_a_difference_whose_path_does_not_name_its_value_is_not_damage(tmp_path, code, port):
    result = ck.compare(code, paddle=port).expect("value")
    ck.Results([result]).save(tmp_path / "run.jsonl")
    assert list(map(str, ck.load(tmp_path / "run.jsonl"))) == [str(result)]
