"""Our wrappers are known by a mark, so that no name of ours decides a verdict."""

import ast
import shutil
import subprocess
import sys
from pathlib import Path

import compatkit as ck

PROGRAM = """
import compatkit as ck
codes = [
    "torch.randn(2, 3).sum(1)",
    "torch.randn(-1)",
    "torch.nn.Linear(3, 2)(torch.rand(4, 3)).sum()",
    "torch.nn.functional.dropout(torch.ones(9), 0.5)",
    "torch.arange(5).chunk(2)",
    "open('absent.txt')",
    "torch.arange(6)[2:].narrow(0, 0, 2)",
    "x = torch.ones(2, 3)\\nfor n in (3, 4):\\n    x.reshape(2, n)",
]
results = [*ck.compare_many(codes), *ck.compare_many(codes[:4], grad=True)]
print(ck.__file__)
print(*(result.verdict + " " + str(result).splitlines()[0] for result in results), sep="\\n")
"""


def rename_inner_names(source):
    """Gives every nested function another name, and each factory's first parameter too."""
    tree = ast.parse(source)
    for outer in [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]:
        inner = [node for node in outer.body if isinstance(node, ast.FunctionDef)]
        given = [
            each
            for each in outer.args.args
            if each.annotation and ast.unparse(each.annotation) == "Function"
        ]
        names = {node.name for node in inner} | {each.arg for each in given[:1] if inner}
        for node in ast.walk(outer):
            field = {ast.Name: "id", ast.arg: "arg", ast.FunctionDef: "name"}.get(type(node))
            if field and node is not outer and getattr(node, field) in names:
                setattr(node, field, "other_" + getattr(node, field))
    return ast.unparse(tree)


def test_renaming_our_wrappers_changes_no_verdict(tmp_path, capsys):
    copy = shutil.copytree(Path(ck.__file__).parent, tmp_path / "compatkit")
    for file in (copy / "worker").glob("*.py"):
        file.write_text(rename_inner_names(file.read_text()))
    assert "other_" in (copy / "worker" / "draws.py").read_text()
    renamed = subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    exec(PROGRAM, {})
    where, *verdicts = renamed.stdout.splitlines()
    assert Path(where).parent == copy
    assert verdicts == capsys.readouterr().out.splitlines()[1:]
    assert {line.split()[0] for line in verdicts} == {"same", "differs", "inconclusive"}
