"""Magics, script files, notebooks, and the line numbers that the user's editor shows."""

import json
import subprocess
import sys

import nbformat
import pytest

import compatkit as ck
from compatkit.cli import main
from compatkit.core.record import Record
from compatkit.explore.axes import bind
from compatkit.preparing.make import make_case

NARROW = "torch.arange(6.)[2:].narrow(0, 1, 2)"
LONG = 300_000


def notebook(path, *sources, encoding="utf-8"):
    cells = [nbformat.v4.new_markdown_cell("# 标题"), *map(nbformat.v4.new_code_cell, sources)]
    path.write_text(nbformat.writes(nbformat.v4.new_notebook(cells=cells)), encoding)
    return path


@pytest.mark.parametrize(
    ("code", "plain"),
    [
        ("%matplotlib inline\n!pip list\nx", "\n\nx"),
        ("x = !ls\na, b = %pwd\npip install it\ny", "\n\n\ny"),
        ("x?\n??x\nnp.*load*?\n%time?\ny", "\n\n\n\ny"),
        ("!echo it's ( \\\n  more\nx\n%whos", "\n\nx\n"),
        ("if a:  # why\n    !ls\n    !ls\nx", "if a:  # why\n    pass\n\nx"),
        ("if a:\n    x\n    %ls", "if a:\n    x\n"),
        ("%time y = f(x)\nz = %time f(\n  y)", "y = f(x)\nz = f(\n  y)"),
        ("for a in b:\n    %time -a", "for a in b:\n    -a"),
        ("t = %timeit -n 10 -r3 -qo f(x)\n%prun -s time g()", "f(x)\ng()"),
        ("%time \\\n  y = 1\nz", "y = 1\n\nz"),
        ("%time !ls\nx", "\nx"),
        ("%%capture out\n%%time\nx", "\n\nx"),
        ("%%timeit -n 1 x = 2\nx", "x = 2\nx"),
        ("%%unheard_of\nx", "\nx"),
        ("# note\n%%bash\nls\nrm x", "# note\n\n\n"),
        ("%ls\ny = (a\n%b\n!= c)\nz = a \\\n%b", "\ny = (a\n%b\n!= c)\nz = a \\\n%b"),
        ("%ls\ns = '''\n!ls\n```\nwhy?\n'''  # '\n!ls", "\ns = '''\n!ls\n```\nwhy?\n'''  # '\n"),
        ("%ls\nprint('a = !b', \"(\")  # so?\n!ls", "\nprint('a = !b', \"(\")  # so?\n"),
        ("In [1]: %time x = 1\nCPU times: 0\nIn [2]: x", "x = 1\n\nx"),
        ("```\n    !ls\n    x\n```", "\n\nx\n"),
    ],
)  # fmt: skip
def test_magics_go_and_the_python_stays_on_its_line(code, plain):
    case = make_case(code)
    assert case.code == plain and case.remarks


@pytest.mark.parametrize("code", ["y = (a\n%b)", "'''\n%ls\n'''", "a = 5\n% 2", "x\n%%bash\nls\ny"])
def test_what_may_be_code_is_never_dropped(code):
    case = make_case(code)
    assert (case.code, case.remarks) == (code, ())


def test_a_skipped_line_is_named_and_never_runs(tmp_path):
    result = ck.compare(f"!touch {tmp_path}/ran\n%ls\n%time y = {NARROW}\ny").expect("value")
    skipped, unwrapped = result.case.remarks
    assert "`%ls` (line 2)" in skipped and "`%time` (line 3)" in unwrapped
    assert not list(tmp_path.iterdir())


def test_a_divider_in_a_string_stays_beside_a_magic():
    assert not make_case("%ls\n'''\n# --- paddle\n'''").sides


@pytest.mark.parametrize(
    "code",
    [
        "x = torch.ones(1)\n" * 5000 + "# --- paddle\nx",
        "# note\n\n" * 5000 + "x",
        " " * LONG + "x\n# ---",
        "'''\n" + "# --- paddle\n" * 50_000 + "'''",
        *("%ls\n" + unit * LONG for unit in ("a", " ", "\\'", "a ", "\\\n")),
        "%timeit " + "-q" * LONG,
    ],
    ids=lambda code: code[:9],
)
def test_long_text_is_read_in_one_pass(code):
    assert make_case(code).code.count("\n") in (code.count("\n"), 5000)


def test_a_script_knows_its_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run.py").write_text("torch.ones(1)\n# --- paddle\npaddle.zeros(1)")
    (tmp_path / "port.py").write_text("paddle.ones(1)")
    assert main(["compare", "run.py", "--paddle", "port.py", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["path"] == str(tmp_path / "run.py")
    assert main(["trace", "run.py", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["comparison"]["path"] == str(tmp_path / "run.py")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_notebook_is_compared(tmp_path, encoding):
    cells = "%%bash\nexit 1", f"%%time\nx = {NARROW}", "x", ""
    path = notebook(tmp_path / "my book.ipynb", *cells, encoding=encoding)
    assert main(["compare", str(path)]) == 1


@pytest.mark.parametrize(
    ("cells", "code"),
    [
        (["é = 1; é, 2  # two", "é"], "é = 1; display((é, 2))  # two\né"),
        (["(a +\n b)", "c ; # no", "d;"], "display((a +\n b))\nc ; # no\nd;\npass"),
        (["a\n%whos", "!ls"], "display(a)\n\n\npass"),
        (["if a:\n    b", "  c"], "if a:\n    b\nc"),
        (["display = 1\na", "b"], "display = 1\n__import__('builtins').display(a)\nb"),
    ],
)
def test_what_a_cell_shows_is_displayed(tmp_path, cells, code):
    assert make_case(notebook(tmp_path / "a.ipynb", *cells)).code == code


def test_places_in_a_notebook(tmp_path):
    cells = (
        "a = 1\n",
        "",
        "from __future__ import annotations\n!ls\nb = 2\n# --- paddle\nb = 3",
        "b",
    )
    case = make_case(notebook(tmp_path / "a.ipynb", *cells))
    assert "`!ls` (cell 4, line 2)" in case.remarks[0]
    compile(case.code, "", "exec")
    for one in (case, bind(case, {"k": 1})):
        for target, text, line in zip(case.targets, ("b = 2", "b = 3"), (3, 5)):
            lines = one.code_for(target).split("\n")
            assert one.place(lines.index(text) + 1, target) == f"cell 4, line {line}"
            assert one.shown_line(lines.index(text) + 1, target) == line
            assert one.place(len(lines), target) == "cell 5, line 1"


def test_places_in_a_sweep_survive_saving_and_do_not_affect_matching():
    (result,) = ck.sweep("\n\nx = a + b\noops\n# --- paddle\nalso", a=[1], b=[2])
    stored = json.loads(json.dumps(result.to_dict()))
    case = Record.from_dict(stored).case
    assert case == result.case
    places = [case.place(s.error["line"], t) for s, t in zip(result.observations, case.targets)]
    assert places == ["line 4", "line 6"]
    assert (case.place(2), case.shown_line(2)) == ("the setup before line 1", 0)
    assert case.replace(sides={"paddle": "1"}).place(1, case.targets[1]) == "line 1"
    del stored["spans"]
    assert ck.changes([Record.from_dict(stored)], [result]).unchanged == 1


@pytest.mark.parametrize("command", ["compare", "trace", "record", "check", "site"])
@pytest.mark.parametrize(
    "data",
    [b"", b'{"cells": [', b"\xff\xd8\xff", b"[]", b"[" * 9999, b'{"cells": [{"source": 1}]}'],
    ids=lambda data: repr(data[:12]),
)
def test_a_corrupt_notebook_is_named(tmp_path, capsys, command, data):
    (tmp_path / "bad.ipynb").write_bytes(data)
    out = [str(tmp_path / "out")] if command == "site" else []
    assert main([command, str(tmp_path / "bad.ipynb"), *out]) == 2
    assert capsys.readouterr().err.startswith(f"compatkit: cannot read the notebook {tmp_path}")


def test_the_course_commands_check_outputs_and_marks(tmp_path, capsys):
    path = notebook(tmp_path / "a.ipynb", "1", encoding="utf-8-sig")
    assert main(["check", str(path)]) == 2 and "byte-order mark" in capsys.readouterr().err
    path.write_bytes(path.read_bytes().replace(b'"outputs": []', b'"outputs": [1]'))
    assert main(["site", str(path), str(tmp_path / "out")]) == 2
    assert "is not valid" in capsys.readouterr().err


def test_the_script_of_a_notebook_runs_by_itself(tmp_path):
    (tmp_path / "helper.py").write_text("import torch.nn as nn\nact = nn.ReLU()")
    cells = (
        "from __future__ import annotations\nimport helper\nhelper.act(torch.ones(1))",
        "show = __file__[-7:]\nshow",
    )
    script = ck.compare(notebook(tmp_path / "a.ipynb", *cells)).to_script()
    ran = subprocess.run([sys.executable, "-I", "-c", script], capture_output=True, text=True)
    assert ran.stdout.count("float32[1] [1.0]\na.ipynb\n") == 2, ran.stderr
