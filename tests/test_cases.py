"""The labelled cases: model-written snippets, labelled by running them in fresh processes."""

import ast
import builtins
import json
import random
import re
import symtable
import textwrap
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings, strategies

import compatkit as ck

FOLDER = Path(__file__).with_name("cases")
CASES = [
    case
    for name in ("core_ops", "field")
    for case in json.loads((FOLDER / f"{name}.json").read_text())
]
REAL = json.loads((FOLDER / "real_code.json").read_text())
DEFAULTS = json.loads((FOLDER / "defaults.json").read_text())
TIMEOUT = 4
DEFINITION = ast.FunctionDef | ast.ClassDef


def check(case, result):
    if "processor" in case.get("unstable", ""):
        assert result.aspects in ([], [case["aspect"]]) and result.verdict != "inconclusive"
        return
    assert result.verdict == case["verdict"], result
    if "unstable" in case:
        assert {case["aspect"], "crash", "hang"} & set(result.aspects), result
    elif case["aspect"]:
        assert case["aspect"] in result.aspects, result


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["code"][-60:])
def test_alone(case):
    result = ck.compare(case["code"], timeout=TIMEOUT)
    check(case, result)
    assert result.verdict in str(result) and result.verdict in result._repr_html_()


@pytest.mark.parametrize("seed", [0, 1])
def test_batched_in_shuffled_order(seed):
    cases = [case for case in CASES if seed == 0 or case["aspect"] != "hang"]
    random.Random(seed).shuffle(cases)
    results = ck.compare_many([case["code"] for case in cases], timeout=TIMEOUT)
    assert [result.code for result in results] == [case["code"] for case in cases]
    for case, result in zip(cases, results):
        check(case, result)


def check_real(case, result):
    """Where two verdicts would be fair, `verdict` pins the one that the kit gives."""
    assert result.verdict == case.get("verdict", result.verdict), result
    assert result.verdict in case["allowed"] or case.get("or_note") in result.notes, result


def lay_out(cases, folder, monkeypatch):
    files = {name: text for case in cases for name, text in case.get("files", {}).items()}
    for name, text in files.items():
        (folder / name).write_text(text)
    monkeypatch.chdir(folder)
    return set(files)


def options_of(case):
    options = case.get("options", {})
    arrays = {name: np.float32(options["inputs"][name]) for name in case.get("float32_arrays", ())}
    return {**options, "inputs": {**options.get("inputs", {}), **arrays}}


@pytest.mark.parametrize("case", REAL + DEFAULTS, ids=lambda case: case["id"])
def test_real_code_alone(case, tmp_path, monkeypatch):
    files = lay_out([case], tmp_path, monkeypatch)
    result = ck.compare(case["code"], paddle=case.get("paddle"), **options_of(case))
    check_real(case, result)
    assert result.verdict in str(result) and result.verdict in result._repr_html_()
    assert {path.name for path in tmp_path.iterdir()} == files


def test_real_code_batched_saved_and_loaded(tmp_path, monkeypatch):
    lay_out(REAL, tmp_path, monkeypatch)
    for grad in (False, True):
        cases = [case for case in REAL if case.get("options", {}).get("grad", False) == grad]
        random.Random(0).shuffle(cases)
        codes, ports = ([case.get(key) for case in cases] for key in ("code", "paddle"))
        results = ck.compare_many(codes, paddle=ports, grad=grad, timeout=60)
        results.save(tmp_path / "run.jsonl")
        for case, result, loaded in zip(cases, results, ck.load("run.jsonl"), strict=True):
            check_real(case, result)
            assert str(loaded) == str(result)


def commented(code):
    remark = "  # requires_grad=True, print(time.time()), random.random(), Tensor(2), generator"
    return "\n".join(line + remark for line in code.split("\n"))


def renamed(code):
    tree = ast.parse(code)
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    own = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    own -= {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    for node in names:
        node.id = f"random_print_{node.id}" if node.id in own else node.id
    return ast.unparse(tree)


def printed(code):
    *first, last = ast.parse(code).body
    return "\n".join([*map(ast.unparse, first), f"print(({ast.unparse(last)}))"])


def moved(code):
    *first, last = map(ast.unparse, ast.parse(code).body)
    body = textwrap.indent("\n".join([*first, f"return {last}"]), "    ")
    name = f"moved_{zlib.crc32(code.encode())}"
    Path(f"{name}.py").write_text(f"import numpy as np\nimport torch\ndef run():\n{body}\n")
    return f"from {name} import run\nrun()"


def documented(code):
    """Gives the code and each of its functions a docstring, and ends it with a remark."""
    words = "True, nan, 1.5, torch.randn, print, time.time(), RuntimeError or ValueError"
    tree = ast.parse(code)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | DEFINITION):
            node.body.insert(0, ast.Expr(ast.Constant(words)))
    return f"{ast.unparse(tree)}\n{words!r}"


def globals_of(statement):
    """The global names that a function or class uses, beside its own and the built-in ones."""
    tables = [symtable.symtable(ast.unparse(statement), "helper", "exec")]
    for table in tables:
        tables += table.get_children()
    names = {each.get_name() for t in tables for each in t.get_symbols() if each.is_global()}
    return names - {statement.name, *vars(builtins)}


def with_helpers_in_a_module(code):
    """Moves each function and class that needs only imports and other helpers into a module."""
    header, known, kept = ["import numpy as np", "import torch"], {"np", "torch"}, []
    helpers, module = [], f"helpers_{zlib.crc32(code.encode())}"
    for statement in ast.parse(code).body:
        line = ast.unparse(statement)
        if isinstance(statement, ast.Import | ast.ImportFrom):
            header.append(line)
            known |= {(each.asname or each.name).partition(".")[0] for each in statement.names}
        elif isinstance(statement, DEFINITION) and globals_of(statement) <= known:
            helpers.append(line)
            known.add(statement.name)
            line = f"from {module} import {statement.name}"
        kept.append(line)
    if not helpers:
        return code
    Path(f"{module}.py").write_text("\n".join([*header, *helpers]))
    return "\n".join(kept)


def is_steady_expression(case):
    is_steady = "unstable" not in case and case["aspect"] not in ("crash", "hang", "mutation")
    return is_steady and isinstance(ast.parse(case["code"]).body[-1], ast.Expr)


CHANGES = (renamed, printed, moved, documented, commented)


def seeded(examples):
    return settings(
        derandomize=True,
        max_examples=examples,
        deadline=None,
        database=None,
        suppress_health_check=[HealthCheck.function_scoped_fixture],
    )


@seeded(100)
@given(
    case=strategies.sampled_from(list(filter(is_steady_expression, CASES))),
    chosen=strategies.sets(strategies.sampled_from(CHANGES), min_size=1),
)
def test_how_code_is_written_never_turns_a_verdict_round(case, chosen, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = case["code"]
    for change in CHANGES:
        code = change(code) if change in chosen else code
    result = ck.compare(code, timeout=TIMEOUT)
    assert result.verdict == case["verdict"], result


def has_helpers(case):
    return bool(re.search(r"(?m)^(def|class) ", case["code"])) and "%" not in case["code"]


@seeded(30)
@given(
    case=strategies.sampled_from(list(filter(has_helpers, REAL))),
    chosen=strategies.sets(
        strategies.sampled_from([documented, with_helpers_in_a_module]), min_size=1
    ),
)
def test_docstrings_and_modules_change_no_verdict_of_real_code(case, chosen, tmp_path, monkeypatch):
    lay_out([case], tmp_path, monkeypatch)
    code, port = case["code"], case.get("paddle")
    for change in (documented, with_helpers_in_a_module):
        if change in chosen:
            code, port = change(code), port and change(port)
    check_real(case, ck.compare(code, paddle=port, **options_of(case)))


FAULT, RIGHT = "torch.arange(6.)[2:].narrow(0, 1, 2)", "torch.arange(6.)[3:5]"
LABEL = "def label(y):\n    return 'good' if y.sum() == 7 else 'bad'\n"
CATCH = "def f():\n    try:\n        torch.ones(2).reshape(3)\n    except Exception as error:\n"
WITH_HELPERS = {
    f"{LABEL}print(label({FAULT}))": "differs",
    f"{LABEL}print(label({RIGHT}))": "same",
    f"{CATCH}        print(type(error).__name__)\nf()\ntorch.ones(1)": "inconclusive",
    f"x = torch.ones(2)\ny = x + {RIGHT}\ndef unused(a):\n    return torch.relu(a)": "same",
    f"def f():\n    y = {FAULT}\n    print('done')\nf()": "inconclusive",
    f"class Box:\n    def forward(self, x):\n        self.kept = x\n"
    f"box = Box()\nbox.forward({FAULT})": "differs",
}


@pytest.mark.parametrize("change", [str, documented, with_helpers_in_a_module])
def test_a_helper_counts_alike_wherever_it_is_written(change, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = ck.compare_many(list(map(change, WITH_HELPERS)))
    assert dict(zip(WITH_HELPERS, (each.verdict for each in results))) == WITH_HELPERS


def test_the_name_of_a_layers_class_changes_nothing():
    code = """class {}(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(2))
layer = {}()
layer.scale * 2"""
    for result in ck.compare_many([code.format(name, name) for name in ("Gain", "RMSNorm")]):
        assert list(result.expect("same")["paddle"].weights) == ["layer.scale"]
