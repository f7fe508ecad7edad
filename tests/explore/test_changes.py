import json
from xml.etree import ElementTree

import numpy as np
import pytest

import compatkit as ck
from compatkit.cli import main
from compatkit.explore.changes import _identity
from compatkit.judge.diff import judge_without_reruns

# A release is played by a variable that only the candidate's hand-written side reads.
MOVES = {
    "kept": ("1", "1"),
    "still wrong": ("2.0", "2.0 + 1e-9"),
    "fixed": ("2", "1"),
    "broke": ("1", "2"),
    "other values": ("2", "3"),
    "raises now": ("2", "1 / 0"),
    "milder": ("2.0", "1.0"),
    "was wrong": ("2", "object()"),
    "was right": ("1", "object()"),
    "checked now": ("object()", "1"),
}
KINDS = {
    "fixed": ("fixed", 0),
    "broke": ("broke", 1),
    "other values": ("changed", 0),
    "raises now": ("changed", 1),
    "milder": ("changed", 0),
    "was wrong": ("unchecked", 2),
    "was right": ("unchecked", 2),
    "checked now": ("changed", 0),
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The same cases run twice, the candidate's code coming from a file that changes between."""
    path = tmp_path_factory.mktemp("release") / "release.json"
    codes = [f"1  # {name}" for name in MOVES]
    sides = [f"import json\neval(json.load(open({str(path)!r}))[{name!r}])" for name in MOVES]
    made = []
    for at in (0, 1):
        path.write_text(json.dumps({name: move[at] for name, move in MOVES.items()}))
        targets = ["torch", ck.Target("paddle", name=f"release {at}")]
        made.append(ck.compare_many(codes, targets, paddle=sides, timeout=20 + at))
    return made


@pytest.fixture
def files(runs, tmp_path):
    paths = tmp_path / "old.jsonl", tmp_path / "new.jsonl.xz"
    for run, path in zip(runs, paths):
        run.save(path)
    return [str(path) for path in paths]


@pytest.mark.parametrize("name", MOVES)
def test_each_move_has_its_kind_and_exit_code(runs, name):
    at = list(MOVES).index(name)
    found = ck.changes(runs[0][at : at + 1], runs[1][at : at + 1])
    kind, exit_code = KINDS.get(name, (None, 0))
    assert [change.kind for change in found] == ([kind] if kind else [])
    assert (found.exit_code, found.unchanged) == (exit_code, int(kind is None))


def test_order_does_not_matter_and_the_worst_comes_first(runs, files):
    found = ck.changes(runs[0], runs[1][::-1])
    assert str(found).split("\n")[:3] == [
        "10 cases: 1 broke, 2 became inconclusive, 4 changed, 1 fixed, 2 unchanged",
        "broke:",
        "  = same → ≠ value  1  # broke",
    ]
    assert "1  # other values  (2 in old, 3 in new)" in str(found)
    assert ck.changes(*files).to_dict() == ck.changes(*runs).to_dict()


def test_cases_in_one_run_only(runs):
    old = runs[0]
    shorter, longer = ck.changes(old, old[1:]), ck.changes(old[1:], old)
    assert ([c.code for c in shorter["removed"]], shorter.exit_code) == (["1  # kept"], 2)
    assert ([c.code for c in longer["added"]], longer.exit_code) == (["1  # kept"], 0)
    assert shorter.unchanged == longer.unchanged == len(old) - 1


def test_a_later_record_for_a_case_wins(runs):
    old, new = runs
    assert not ck.changes(old, [*new, *old])
    assert not ck.changes([*old, *new], new)


def test_a_candidate_that_differs_already_hides_no_other():
    def run(second):
        r = ck.compare("1", paddle="2", numpy="1")
        r.observations[2] = ck.compare("1", paddle="2", numpy=second)[2]
        return [type(r).of(judge_without_reruns(r.case, r.observations))]

    assert [change.kind for change in ck.changes(run("1"), run("3"))] == ["broke"]


@pytest.mark.parametrize(
    "other", [{"atol": 9}, {"inputs": {"x": np.ones(3)}}, {"targets": ["torch", "torch"]}]
)
def test_another_question_is_another_case(other):
    options = {"inputs": {"x": np.arange(3.0)}}
    old = [ck.compare("x[1:].narrow(0, 0, 1)", **options).expect("value")]
    new = [ck.compare("x[1:].narrow(0, 0, 1)", **options | other).expect("same")]
    found = ck.changes(old, new)
    assert [change.kind for change in found] == ["removed", "added"]
    assert "no case in common" in str(found)


def test_empty_runs_do_not_pass():
    assert ck.changes([], []).exit_code == 2


def test_html_keeps_text_as_text():
    page = ck.changes([], ck.compare_many(["'<script>'"]))._repr_html_()
    assert "&lt;script&gt;" in page and "<script>" not in page


@pytest.mark.parametrize("wrong", [None, 3, ["x + 1"]])
def test_a_run_is_results_or_a_path(runs, wrong):
    with pytest.raises(ck.UsageError, match="new must be Results or the path"):
        ck.changes(runs[0], wrong)


def test_diff_command(files, capsys):
    assert main(["diff", files[0], files[0]]) == 0
    assert "10 cases: 10 unchanged" in capsys.readouterr().out
    assert main(["diff", *files, "--json"]) == 1
    data = json.loads(capsys.readouterr().out)
    (fixed,) = data["fixed"]
    assert (fixed["old"]["aspects"], fixed["new"]["verdict"]) == (["value"], "same")
    assert data["versions"]["new"][1].startswith("release 1 3.")


def test_cut_files_are_used_but_do_not_pass(files, tmp_path, capsys):
    cut, out = tmp_path / "cut.jsonl", tmp_path / "out.xml"
    cut.write_bytes((tmp_path / "old.jsonl").read_bytes()[:-20])
    assert main(["diff", str(cut), files[0]]) == 2
    printed = capsys.readouterr().out
    assert "cut.jsonl is cut or damaged" in printed and "9 unchanged" in printed
    assert main(["export", str(cut), "--junit", str(out)]) == 2
    assert "cut or damaged" in capsys.readouterr().err
    assert ElementTree.parse(out).getroot().get("tests") == "9"


def test_foreign_and_absent_files(files, tmp_path, capsys):
    assert main(["diff", files[0], __file__]) == 2
    assert "test_changes.py is not a compatkit results file" in capsys.readouterr().err
    assert main(["export", str(tmp_path / "absent"), "--csv", str(tmp_path / "out")]) == 2
    assert "cannot read" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_export_command(files, tmp_path, capsys):
    table, report = tmp_path / "out.csv", tmp_path / "out.xml"
    assert main(["export", files[1], "--csv", str(table), "--junit", str(report)]) == 0
    assert len(table.read_text(encoding="utf-8").splitlines()) == 1 + len(MOVES)
    assert ElementTree.parse(report).getroot().get("errors") == "2"
    assert main(["export", files[0]]) == 2
    assert "--csv" in capsys.readouterr().err
    assert main(["export", files[0], "--csv", files[0]]) == 2
    assert len(ck.load(files[0])) == len(MOVES)


def test_prints_as_release_0_1_kept_them_are_no_change():
    old, new = (ck.compare("x = 1; print(x)", paddle="x = 2; print(x)") for _ in range(2))
    for seen in old.observations:
        seen.variables["print 1"] = seen.variables["x"]
        seen.output, seen.numpy = None, ""
    assert not ck.changes([old], [new])


def test_a_function_that_has_moved_in_its_file_is_the_same_input():
    first = ck.compare("f(1)", inputs={"f": lambda x: x + 1})
    moved = ck.compare("f(1)", inputs={"f": lambda x: x + 1})
    assert first.case.inputs != moved.case.inputs
    assert _identity(first) == _identity(moved)
