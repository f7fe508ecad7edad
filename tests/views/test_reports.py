import csv
from xml.etree import ElementTree

import pandas
import pytest

import compatkit as ck
from compatkit.core.record import Record
from compatkit.views.reports import write_csv, write_junit

AWKWARD = "# ]]> <b> & \"q\" 中文 \x1b[0m \x0c\nprint('\\x00\\ud800\\x07')\n"


@pytest.fixture(scope="module")
def records():
    codes = [
        "-torch.ones(2)",
        AWKWARD + "torch.arange(6.)[2:].narrow(0, 1, 2)",
        "=1+1",
        "raise ValueError('\\x00 <&> \\ud800')",
    ]
    results = ck.compare_many(codes)
    assert [r.verdict for r in results] == ["same", "differs", "inconclusive", "inconclusive"]
    return list(results)


def labelled(record, **labels):
    return Record(record.case.replace(labels=labels), record.observations, record.outcomes)


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_csv_has_a_row_a_case_and_keeps_the_text(records, tmp_path):
    write_csv(iter(records), tmp_path / "out.csv")
    table = pandas.read_csv(tmp_path / "out.csv")
    assert list(table.verdict) == [r.verdict for r in records]
    assert list(table.silent) == [False, True, False, False]
    assert table.aspects[1] == "value"
    assert table.code[1] == records[1].code.replace("\x1b", "\\x1b").replace("\x0c", "\\x0c")
    assert records[0]["paddle"].version in table.targets[0]


@pytest.mark.parametrize(
    "text", ["=1+1", "+1+1", "-1+1", "@SUM(1)", "\t=1", "\r=1", " \n=1", "＝1"]
)
def test_csv_has_no_live_formula(records, tmp_path, text):
    write_csv([labelled(records[0], **{text: text, "dim": -1})], tmp_path / "out.csv")
    (row,) = rows(tmp_path / "out.csv")
    assert row[f"'{text}"] == f"'{text}"
    assert row["code"] == "'-torch.ones(2)"
    assert row["dim"] == "-1"


def test_csv_labels_are_columns_whichever_case_has_them(records, tmp_path):
    cases = [labelled(records[0], op="neg"), labelled(records[1], verdict="mine", verdict_=[1, 2])]
    write_csv(iter(cases), tmp_path / "out.csv")
    assert [list(row.items())[:4] for row in rows(tmp_path / "out.csv")] == [
        [("op", "neg"), ("verdict_", ""), ("verdict__", ""), ("verdict", "same")],
        [("op", ""), ("verdict_", "mine"), ("verdict__", "[1, 2]"), ("verdict", "differs")],
    ]


def test_junit_is_valid_and_passes_only_what_is_the_same(records, tmp_path):
    write_junit(iter(records), tmp_path / "out.xml")
    (suite,) = ElementTree.parse(tmp_path / "out.xml").getroot()
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["4", "1", "2"]
    tags = [[child.tag for child in case] for case in suite]
    assert tags == [[], ["failure"], ["error"], ["error"]]
    assert suite[1][0].get("type") == "value"
    assert ']]> <b> & "q" 中文 \\x1b[0m' in suite[1][0].text
    assert "2 of 2 elements differ" in suite[1][0].text


def test_junit_names_are_distinct(records, tmp_path):
    write_junit([records[0], records[0], labelled(records[0], dim=1)], tmp_path / "out.xml")
    names = [case.get("name") for case in ElementTree.parse(tmp_path / "out.xml").iter("testcase")]
    assert names == ["-torch.ones(2)", "-torch.ones(2) #2", "-torch.ones(2) [dim=1]"]


@pytest.mark.parametrize("write", [write_csv, write_junit])
def test_a_failed_export_loses_nothing(records, tmp_path, write):
    def interrupted():
        yield records[0]
        raise KeyboardInterrupt

    path = tmp_path / "out"
    path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        write(interrupted(), path)
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(ck.UsageError, match="cannot write .*absent"):
        write(records, tmp_path / "absent" / "out")
