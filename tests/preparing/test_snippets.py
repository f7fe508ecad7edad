"""Code as people paste or save it, through the function and the command line."""

import io
import json
import sys

import numpy as np
import pytest

import compatkit as ck
from compatkit.cli import main

PLAIN = "x = torch.arange(6)\nif True:\n    y = x[2:]\ny.narrow(0, 0, 2)\n"
PASTED = {
    "indented": "\n" + "".join(f"    {line}\n" for line in PLAIN.splitlines()),
    "indented, with a comment at the margin": "# why\n"
    + PLAIN.replace("\n", "\n  ").replace("x =", "  x =", 1),
    "prompts": ">>> x = torch.arange(6)\n>>> if True:\n...     y = x[2:]\n...\n"
    ">>> y.narrow(0, 0, 2)\ntensor([2, 3])\n",
    "ipython": "In [1]: x = torch.arange(6)[2:]\nIn [2]: x.narrow(0, 0, 2)\nOut[2]: tensor([2, 3])",
    "fence": f"Try this:\n\n```python\n{PLAIN}```\nThanks!",
    "bom and crlf": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "tabs": "\tx = torch.arange(6)\n\tif True:\n\t\ty = x[2:]\n    y.narrow(0, 0, 2)",
    "no-break spaces": PLAIN.replace("    ", "\xa0" * 4),
    "chinese": "# -*- coding: gbk -*-\n# 取两个元素\n" + PLAIN,
}


@pytest.mark.parametrize("code", PASTED.values(), ids=PASTED)
def test_pasted(code):
    assert ck.compare(code).expect("value")["torch"].value.tolist() == [2, 3]


def test_strings_that_look_like_decoration_are_left_alone():
    text = "\n```\n>>> 1\n\tx\xa0\n```\n"
    assert ck.compare(f's = """{text}"""\ns')["paddle"].value == text


def test_a_divider_starts_a_hand_written_side_everywhere():
    code = "x.sum()\n# --- paddle\nx.sum() + 1"
    given = {"x": np.ones(2, "float32")}
    ck.compare(code, inputs=given).expect("value")
    ck.compare_many([code], inputs=given)[0].expect("value")
    ck.sweep(code, x=[given["x"]])[0].expect("value")
    ck.search(code, x=ck.tensors("float32")).expect("value")
    with pytest.raises(ck.UsageError, match="not both"):
        ck.compare(code, paddle="1")
    assert ck.trace(code, inputs=given).verdict == "differs"
    assert ck.compare('"""a\n# --- paddle\nb"""').expect()[1].value == "a\n# --- paddle\nb"


def test_a_syntax_error_points_to_the_users_line():
    result = ck.compare("```\n>>> x = 1\n>>> y = = 2\n```").expect("inconclusive")
    assert "at line 3: SyntaxError" in str(result) and "line 3: y = = 2" in str(result)


@pytest.mark.parametrize("encoding", ["gbk", "utf-8-sig", "utf-16"])
def test_saved_files(tmp_path, capsys, encoding):
    path = tmp_path / "my snippet.py"
    path.write_bytes(
        (("# coding: gbk\n" * (encoding == "gbk")) + "# 注释\n" + PLAIN).encode(encoding)
    )
    assert main(["compare", str(path)]) == 1
    assert "paddle gives other values" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("code", "status", "verdict"),
    [
        ("torch.ones(1)", 0, "same"),
        (PLAIN, 1, "differs"),
        (PLAIN + "# --- paddle\npaddle.arange(2, 4)", 0, "same"),
        ("oops", 2, "inconclusive"),
    ],
)
def test_exit_codes_and_json(monkeypatch, capsys, code, status, verdict):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(code.encode())))
    assert main(["compare", "-", "--json"]) == status
    assert json.loads(capsys.readouterr().out)["verdict"] == verdict


def test_the_command_line_names_what_is_wrong(tmp_path, capsys):
    (tmp_path / "bad.py").write_bytes("# 注释\n1".encode("gbk"))
    (tmp_path / "good.py").write_text("1")
    for arguments, words in [
        ([tmp_path / "none.py"], "cannot read"),
        ([tmp_path / "bad.py"], "Save it as UTF-8"),
        ([tmp_path / "good.py", "-t", "torch,padle"], "Valid targets"),
    ]:
        assert main(["compare", *map(str, arguments)]) == 2
        assert words in capsys.readouterr().err


def test_doctor(capsys):
    assert main(["doctor", "torch", "paddle"]) == 0
    assert f"paddle {ck.compare('1')['paddle'].version} on cpu" in capsys.readouterr().out
    assert main(["doctor", "torch@gpu:63"]) == 1
    assert "no GPU" in capsys.readouterr().out


@pytest.mark.parametrize("code", ["x = 1 \\\n+2", "x = (1\n+2)", "x = 3\n# 4", "if 0:\n 4\nx = 3"])
def test_a_last_line_that_only_looks_like_an_expression(code):
    assert ck.compare(code, ["numpy", "numpy"])[0].value == {"x": 3}
