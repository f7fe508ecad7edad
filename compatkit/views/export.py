"""Writes a record as a stand-alone script, a pytest test or a bug report."""

from __future__ import annotations

import ast
import os
import re
import textwrap
from collections.abc import Iterator

from ..core.case import Case
from ..core.errors import UsageError
from ..core.inputs import needed_by
from ..core.literals import dict_source
from ..core.observation import Observation
from ..core.record import Record
from ..core.syntax import free_names, hoist_futures, parse
from ..core.targets import Target
from ..worker import graphs
from . import text, wording
from .headline import headline
from .picture import picture
from .reports import printable
from .source import input_lines

_OPTIONS = (
    "rtol", "atol", "grad", "strict", "timeout", "tf32", "cuda_as_cpu", "distribution", "path",
    "args",
)  # fmt: skip
_PATH = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*|\[(\d+|'[\w .-]*')\])*")
_SHOW = """
def show(value):
    if isinstance(value, dict):
        return {key: show(item) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        return [show(item) for item in value]
    if not hasattr(value, "dtype"):
        return value
    sparse = getattr(value, "is_sparse", False)  # a method in Paddle
    if sparse() if callable(sparse) else "sparse" in str(getattr(value, "layout", "")):
        value = value.to_dense()
    dtype = str(value.dtype).rpartition(".")[2]
    if dtype.startswith(("bfloat", "float8")):
        value = value.astype("float32") if hasattr(value, "astype") else value.float()
    return f"{dtype}{list(value.shape)} {[] if 0 in list(value.shape) else value.tolist()}"
"""
_DISPLAY = """
def display(*values, **options):
    for value in values:
        if value is not None:
            print(_show(value))


builtins.display = display"""
_AS_TORCH = """\
for _name in [name for name in sys.modules if name.partition(".")[0] == "paddle"]:
    sys.modules[_name.replace("paddle", "torch", 1)] = sys.modules[_name]  # for your own modules"""
_STATIC = """
fetch = [v for v in paddle.utils.flatten(result) if isinstance(v, paddle.pir.Value)]
arrays = iter(paddle.static.Executor().run(fetch_list=fetch))
result = paddle.utils.map_structure(
    lambda v: next(arrays) if isinstance(v, paddle.pir.Value) else v, result
)"""
_TF32 = """\
for _library in ("cublas", "cudnn"):
    getattr(paddle.base.core, f"set_{{_library}}_switch")({0})
    if f"FLAGS_{{_library}}_allow_tf32" in paddle.base.core.globals():  # not every release has it
        paddle.set_flags({{f"FLAGS_{{_library}}_allow_tf32": {0}}})"""
_DECILES = """
def deciles(value):
    if isinstance(value, dict):
        return {key: deciles(item) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        return [deciles(item) for item in value]
    return np.quantile(value.detach().float().numpy(), np.linspace(0, 1, 11))


result = deciles(result)"""
_BACKWARD = """\
output = result[0] if isinstance(result, (tuple, list)) else result
at = np.arange(np.prod(list(output.shape), dtype=int))
weights = ((at * 7 + (at // 31) ** 2 + at // 31**2) % 31 + 1) / 8
weights = weights + 1j * weights[::-1] if output.is_complex() else weights
output.backward(torch.tensor(weights.reshape(list(output.shape))).to(output.dtype))"""
_KEEP = """
leaves = {}


def keep_leaf(name, value):
    if getattr(value, "is_leaf", False) and (value.is_floating_point() or value.is_complex()):
        while name in leaves and leaves[name] is not value:
            name += "'"
        leaves[name] = value.requires_grad_()

"""
_RUN_ALL = """
for name, (python, source) in SIDES.items():
    print(f"--- {name}", flush=True)
    try:
        with tempfile.TemporaryDirectory() as folder:  # to_static reads a function's source
            Path(folder, "side.py").write_text(source, "utf-8")
            start = "import runpy, sys; runpy.run_path(sys.argv.pop(), run_name='__main__')"
            run = subprocess.run([python, "-c", start, Path(folder, "side.py")], timeout=TIMEOUT)
        if run.returncode:
            print(f"(exit code {run.returncode})")
    except subprocess.TimeoutExpired:
        print("(did not finish)")
"""


def quoted(code: str) -> str:
    """A string literal for `code`, as readable as its content allows."""
    pretty = f'r"""{code}"""' if "\\" in code else f'"""{code}"""'
    tree = parse(pretty)
    exact = tree and len(tree.body) == 1 and getattr(tree.body[0].value, "value", 0) == code  # type: ignore[attr-defined]
    return pretty if exact and ("\n" in code or '"' in code) else repr(code)


def for_paddle(code: str) -> str:
    """`code` with its imports of torch turned into imports of Paddle. Lines keep their numbers."""
    if not (tree := parse(code)):
        return code
    lines = code.encode().split(b"\n")
    imports = [n for n in ast.walk(tree) if isinstance(n, (ast.Import, ast.ImportFrom))]
    for node in sorted(imports, key=lambda n: (n.lineno, n.col_offset), reverse=True):
        line, start = lines[node.lineno - 1], node.col_offset
        end = node.end_col_offset if node.end_lineno == node.lineno else len(line)
        statement = re.sub(
            rb"((?:import|,)\s+)torch(?=\s*(,|$))", rb"\1paddle as TORCH", line[start:end]
        )
        statement = re.sub(rb"(?<![\w.])(?<!as )torch\b", b"paddle", statement)
        lines[node.lineno - 1] = line[:start] + statement.replace(b"TORCH", b"torch") + line[end:]
    return b"\n".join(lines).decode()


def _header(record: Record, at: int) -> list[str]:
    """The lines that import and set up the framework of one side."""
    target = record.case.targets[at]
    if target.framework == "numpy":
        return ["import numpy as np"]
    lines = ["import numpy as np", f"import {target.framework}"]
    if record.case.cuda_as_cpu and not target.on_gpu:
        lines.append("# Compared with cuda_as_cpu=True. Here, what is put on a GPU needs one.")
    tf32 = record.case.tf32
    if target.framework == "torch":
        if target.on_gpu:
            lines += [
                f'torch.set_default_device("{target.device.replace("gpu", "cuda")}")',
                f"torch.backends.cuda.matmul.allow_tf32 = {tf32}",
                f"torch.backends.cudnn.allow_tf32 = {tf32}",
            ]
        return lines
    lines += ["paddle.disable_signal_handler()", f'paddle.set_device("{target.device}")']
    if target.on_gpu:
        lines.append(_TF32.format(tf32))
    if target.route == "static":
        lines.append("paddle.enable_static()")
    if target.route == "compat":
        return [*lines, "paddle.enable_compat()", "import torch"]
    return [*lines, "torch = paddle"]


def _as_a_file(record: Record, at: int) -> list[str]:
    """What running the code from its file would have given it."""
    path, target = record.case.path, record.case.targets[at]
    args = "".join(f", {each!r}" for each in record.case.args)
    if not path:
        return ["import sys", f"sys.argv = [''{args}]"] if args else []
    folder = os.path.dirname(path)
    lines = ["import sys", f"__file__ = {path!r}", f"sys.argv = [__file__{args}]"]
    lines.append(f"sys.path.insert(0, {folder!r})")
    if target.framework == "paddle" and target.route != "compat":
        lines.append(_AS_TORCH)
    return lines


_Insert = tuple[int, int, str]
"""A line, a column in bytes, and the text to put there."""


def _branches(statement: ast.stmt) -> list[list[ast.stmt]]:
    """The blocks of an `if`, `with` or `try`, whose statements count as top-level ones."""
    if not isinstance(statement, (ast.If, ast.With, ast.Try)):
        return []
    handlers = [handler.body for handler in getattr(statement, "handlers", ())]
    return [each for each in (statement.body, getattr(statement, "orelse", []), *handlers) if each]


def _steps(block: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in block:
        inner = [each for branch in _branches(statement) for each in branch]
        yield from _steps(inner) if inner else [statement]


def _endings(statement: ast.stmt) -> list[ast.stmt]:
    """The statements with which this one may end."""
    return [end for branch in _branches(statement) for end in _endings(branch[-1])] or [statement]


def _binds(statement: ast.stmt, leaf: str) -> bool:
    """Whether the statement assigns `leaf`: a variable, or a path into one."""
    root = re.split(r"[.\[]", leaf)[0]
    return any(
        isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id == root
        for node in ast.walk(statement)
    )


def _after(statement: ast.stmt, text: str, lines: list[bytes]) -> _Insert:
    """The insert that puts the statement `text` right after another."""
    line, column = statement.end_lineno or 0, statement.end_col_offset or 0
    indent = lines[statement.lineno - 1][: statement.col_offset].decode()
    rest = lines[line - 1][column:].strip()
    if indent.strip() or rest.startswith(b";"):  # it shares its line
        return line, column, f"; {text}"
    return line, len(lines[line - 1]), f"\n{indent}{text}"


def _marks(
    record: Record, tree: ast.Module, lines: list[bytes]
) -> tuple[list[_Insert], dict[str, str]]:
    """What makes the leaves differentiable, and the source of each one's gradient, by title.

    A leaf is left out if it has no variable ("input 1"), or is written in place.
    """
    seen, endings = record.observations[0], _endings(tree.body[-1])
    steps = [each for each in _steps(tree.body) if each not in endings]
    changed = {name for name, node in seen.tensors.items() if node["changed"]}
    inserts, grads = [], dict[str, str]()
    for name in filter(_PATH.fullmatch, seen.grads):
        makers = [step for step in steps if _binds(step, name)]
        later = [each for each in seen.grads if each != name and each.rstrip("'") == name]
        is_written = len(later) >= len(makers) or name in changed
        if name in seen.marked and is_written:
            continue
        if len(makers) > 1:  # "x'" is the second leaf that the variable x held
            inserts += [_after(step, f"keep_leaf({name!r}, {name})", lines) for step in makers]
            grads |= {f"{each}.grad": f"leaves[{each!r}].grad" for each in (name, *later)}
        else:
            inserts += [_after(step, f"{name}.requires_grad_()", lines) for step in makers]
            grads[f"{name}.grad"] = f"{name}.grad"
    return inserts, grads


def program_of(case: Case, target: Target, translated: str | None = None) -> str:
    """The lines that make a side's inputs, and its code, or what its route made of that."""
    own = case.code_for(target)
    inputs = needed_by(own, case.inputs) if case.is_hand_written(target) else case.inputs
    return "\n".join([*input_lines(inputs, target.framework), translated or own])


def _program(record: Record, at: int) -> str:
    """A side's program, as its framework must be given it."""
    target = record.case.targets[at]
    code = program_of(record.case, target, record.observations[at].code)
    if target.framework != "paddle" or target.route == "compat":
        return code
    is_converted = target.route == "to_static" and parse(code)
    return graphs.as_a_script(for_paddle(code)) if is_converted else for_paddle(code)


def _with_inserts(lines: list[bytes], inserts: list[_Insert]) -> str:
    lines = list(lines)
    for line, column, words in sorted(inserts, reverse=True):
        lines[line - 1] = lines[line - 1][:column] + words.encode() + lines[line - 1][column:]
    return b"\n".join(lines).decode()


def _others_that_differ(record: Record, seen: Observation) -> list[str]:
    """Expressions for the tensors and weights that differ, and that `result` does not hold."""
    paths = [difference.path for difference in record.differences]
    found = [path for path in paths if path in seen.tensors and path not in (seen.variables or ())]
    weights = {weight["label"] for weight in seen.weights.values()}
    owners = (path.partition(".")[0] for path in paths if path in weights)
    found += [f"{name}.state_dict()" for name in owners if name.isidentifier()]
    return [each for each in found if parse(f"({each})")]  # a key's repr may be no source


def _body(record: Record, at: int) -> tuple[str, str]:
    """The side's code with its last expression kept as `result`, and what to print."""
    code, seen = _program(record, at), record.observations[at]
    tree = parse(code)
    if not tree or not tree.body:
        return code, "None"
    raw = code.encode().split(b"\n")
    inserts, grads = _marks(record, tree, raw)
    parts = [_KEEP] if any("keep_leaf" in words for *_, words in inserts) else []
    values = [each for each in _endings(tree.body[-1]) if isinstance(each, ast.Expr)]
    gives_value = bool(values) and (seen.variables is None or seen.has_value)
    if gives_value:
        inserts += [(each.lineno, each.col_offset, "result = ") for each in values]
    parts.append(_with_inserts(raw, inserts))
    if not gives_value:
        names = filter(str.isidentifier, seen.variables or ())
        parts.append(f"result = {dict_source((repr(name), name) for name in names)}")
    is_static = record.case.targets[at].route == "static"
    if record.case.distribution and gives_value and not {"shape", "dtype"} & {*record.aspects}:
        parts.append(_DECILES)
    elif is_static:
        parts.append(_STATIC)
    elif grads and ".backward(" not in code and gives_value:
        parts.append(_BACKWARD)
    if unshown := [name for name in record.observations[0].grads if f"{name}.grad" not in grads]:
        parts.append(f"# Not shown: the gradient of {_one_line(wording.join(unshown))}.")
    printed = {each: each for each in ("result", *_others_that_differ(record, seen))}
    if not is_static:
        printed |= grads
    shown = dict_source((repr(title), source) for title, source in printed.items())
    return "\n".join(parts).strip("\n"), shown if len(printed) > 1 else "result"


def side_script(record: Record, at: int) -> str:
    """A script that runs one side without compatkit, and prints its result."""
    if record.case.language != "python":
        raise UsageError("only Python snippets export as scripts; try to_pytest() or to_markdown()")
    body, shown = _body(record, at)
    futures, body = hoist_futures(body)
    header = [*futures, *_header(record, at), *_as_a_file(record, at)]
    if re.search(r"rand|empty|normal_|uniform_", body) or record.observations[at].weights:
        header.insert(
            0, "# Outside compatkit each framework draws its own random numbers and weights."
        )
    if "display" in free_names(body) or "('builtins').display" in body:
        helpers = ["import builtins", "", _SHOW.replace("show(", "_show("), _DISPLAY]
        return "\n".join([*header, *helpers, "", body, "", f"print(_show({shown}))", ""])
    return "\n".join([*header, "", body, "", _SHOW, "", f"print(show({shown}))", ""])


def _one_line(words: str) -> str:
    return printable(" ".join(words.split()))


def script(record: Record) -> str:
    """A script that runs every side, each in a process of its own."""
    sides = "".join(
        f"    {seen.target!r}: ({repr(target.python) if target.python else 'sys.executable'}, "
        f"{quoted(side_script(record, at))}),\n"
        for at, (target, seen) in enumerate(zip(record.case.targets, record.observations))
    )
    # Python would take a comment with "coding:" for the name of the file's encoding.
    summary = re.sub("coding(?=[:=])", "coding ", _one_line(headline(record)))
    comment = textwrap.fill(summary, 98, initial_indent="# ", subsequent_indent="# ")
    return (
        f"{comment}\n# Each framework needs a process of its own.\n"
        "import subprocess\nimport sys\nimport tempfile\nfrom pathlib import Path\n\n"
        f"TIMEOUT = {record.case.timeout + 30:g}\nSIDES = {{\n{sides}}}\n{_RUN_ALL}"
    )


def _arguments(case: Case) -> list[str]:
    """The source of each argument with which `compare` makes this case again."""
    targets = ", ".join(
        f"ck.{t!r}" if t.python or t.name or t.include else repr(t.spec) for t in case.targets
    )
    arguments = [quoted(case.code), f"targets=[{targets}]"]
    arguments += [f"{name}={quoted(code)}" for name, code in case.sides.items()]
    if case.inputs:
        arguments.append(f"inputs={dict_source((repr(n), n) for n in case.inputs['values'])}")
    changed = (name for name in _OPTIONS if getattr(case, name) != getattr(Case, name))
    return [*arguments, *(f"{name}={getattr(case, name)!r}" for name in changed)]


def pytest_test(record: Record) -> str:
    """A test file that holds the record's verdict."""
    case = record.case
    if case.language == "cpp" and "test" in case.labels:
        raise UsageError("this is one test of a file; call ck.compare_gtest on that in your test")
    head = ["import numpy as np", "import torch"] if case.inputs else []
    head.append("import compatkit as ck")
    setup = input_lines(case.inputs, "torch")
    if case.inputs and "steps" in case.inputs:  # its functions need their variables to be globals
        head, setup = [*head, "", *setup], []
    expected = ", ".join(map(repr, record.aspects or [record.verdict]))
    body = [
        *setup,
        f"result = ck.{'compare_cpp' if case.language == 'cpp' else 'compare'}(",
        *(f"    {argument}," for argument in _arguments(case)),
        ")",
        "# Today's verdict. To demand agreement instead, call expect() with no argument.",
        f"result.expect({expected})",
    ]
    lines = [*head, "", "", "def test_compatibility():", *(f"    {line}" for line in body)]
    return "\n".join(lines) + "\n"


def _ticks(body: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", body))])


def _fenced(body: str, language: str) -> str:
    fence = _ticks(body, 3)
    return f"{fence}{language}\n{body.strip(chr(10))}\n{fence}"


def _code_span(words: str) -> str:
    ticks, space = _ticks(words, 1), " " if "`" in words else ""
    return f"{ticks}{space}{_one_line(words)}{space}{ticks}"


def bug_report(record: Record) -> str:
    """Markdown with the code, the picture, the versions and a script for each side."""
    case = record.case
    versions = "\n".join(
        f"{seen.target}: {seen.version or 'not available'}, Python {seen.python or '?'}, "
        f"{seen.device or target.device}"
        for target, seen in zip(case.targets, record.observations)
    )
    title = re.sub(r"([\\`*_<>\[\]&|~$#])", r"\\\1", _one_line(headline(record)))
    parts = [f"## {title}", _fenced(case.code, case.language), "### What happens"]
    parts += [
        _fenced(text.to_text(picture(record).blocks()), "text"),
        "### Versions",
        _fenced(versions, "text"),
    ]
    for at, seen in enumerate(record.observations):
        if case.language == "python":
            parts += [
                f"### To reproduce on {_code_span(seen.target)}",
                _fenced(side_script(record, at), "python"),
            ]
        elif case.is_hand_written(case.targets[at]):
            parts += [
                f"### The code for {_code_span(seen.target)}",
                _fenced(case.code_for(case.targets[at]), case.language),
            ]
    return printable("\n\n".join(parts)) + "\n"
