"""Writes records as one `unittest` file in Paddle's style, which needs only Paddle and NumPy."""

from __future__ import annotations

import ast
import io
import re
import textwrap
import tokenize
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ...core import storage
from ...core.errors import UsageError
from ...core.record import Record
from ...core.tensors import TOLERANCES
from .. import wording
from ..reports import printable
from .cases import Test, test_of
from .values import NotExportable

_WIDTH = 88


def export(records: Iterable[Record], path: storage.PathLike | None = None) -> str | None:
    """Gives the file's text, or writes it to `path`. It replaces only its own, unedited file."""
    text = _marked(_file(records))
    if path is None:
        return text
    file = Path(path).expanduser()
    old = file.read_text("utf-8", "replace") if file.is_file() else ""
    if old and old != _marked(old.partition("\n")[2]):
        raise UsageError(
            f"{path} exists, and compatkit did not write it, or it was edited; give another name"
        )
    with storage.replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")
    return None


def _marked(text: str) -> str:
    """Puts a line above the text, whose checksum shows later whether the file was edited."""
    return f"# Written by compatkit (checksum {zlib.crc32(text.encode()):08x}).\n{text}"


class TestClass(NamedTuple):
    """The class that tests one case."""

    name: str
    record: Record
    methods: str
    skipped: str
    """Why it tests nothing, if that is so."""


def classes_of(records: Iterable[Record]) -> list[TestClass]:
    """Gives a class for each case, but for those that repeat an earlier one."""
    found: dict[str, TestClass] = {}
    names: Counter[str] = Counter()
    for record in records:
        try:
            methods, skipped = "\n\n".join(_methods(test_of(record))), ""
        except NotExportable as why:
            skipped, code = str(why), record.code.strip().rpartition("\n")[2]
            methods = f"@unittest.skip({skipped!r})\ndef test_dygraph(self):\n    {code[:200]!r}"
        if methods not in found:
            names[name := _name(record)] += 1
            name += f"_{names[name]}" if names[name] > 1 else ""
            found[methods] = TestClass(name, record, methods, skipped)
    return list(found.values())


def _file(records: Iterable[Record]) -> str:
    classes = classes_of(records)
    if all(each.skipped for each in classes):
        why = f": {classes[0].skipped}" if classes else ", as there is no case"
        raise UsageError(f"there is no test to write{why}")
    tests = "\n\n\n".join(
        f"class {name}(LikeTorch):\n{_about(record)}{textwrap.indent(methods, '    ')}"
        for name, record, methods, _ in classes
    )
    versions = {each.record.observations[0].version.partition("+")[0] for each in classes}
    title = f"The expected values are those of torch {wording.join(sorted(versions))}."
    ending = "if __name__ == '__main__':\n    unittest.main()\n"
    return f"{_comment(title)}\n{_helpers_for(tests + ending)}\n\n\n{tests}\n\n\n{ending}"


def _name(record: Record) -> str:
    """Names a class after the API and the way in which it is called, as `TestNarrowMethod`."""
    labels = record.labels
    parts = [re.sub(r"^(nn\.functional|nn|Tensor)\.", "", str(labels.get("op", "case")))]
    if "finding" in labels:
        parts.append(f"finding {labels['finding']}")
    elif "op" in labels:
        words = " ".join(str(labels.get(each, "")) for each in ("form", "variant", "dtype"))
        parts.append(re.sub(r"\b(function|own|layer|plain|float32)\b", "", words))
    found = re.findall("[A-Za-z0-9]+", " ".join(parts))
    return "Test" + "".join(word[0].upper() + word[1:] for word in found)


def _comment(words: str, indent: str = "") -> str:
    start = f"{indent}# "
    return textwrap.fill(
        printable(" ".join(words.split())), _WIDTH, initial_indent=start, subsequent_indent=start
    )


def _about(record: Record) -> str:
    """A comment with a finding's cause, or with where a case stands in a sweep."""
    labels = record.labels
    words = (
        labels.get("cause", "")
        if "op" in labels
        else ", ".join(f"{k}={v}" for k, v in labels.items())
    )
    return f"{_comment(words, '    ')}\n\n" if words else ""


def _methods(test: Test) -> Iterator[str]:
    def method(head: str, lines: Iterable[str]) -> str:
        return "\n".join([head, *(part for line in lines for part in _wrapped(f"    {line}"))])

    if test.expected:
        yield method("def setUp(self):", [f"self.expected = {test.expected}"])
    yield method("def compute(self):", test.body)
    is_usual = test.tolerance == TOLERANCES["float32"]
    tolerance = "" if is_usual else ", rtol={:.3g}, atol={:.3g}".format(*test.tolerance)
    for mode, call in (("dygraph", "self.compute()"), ("static", "run_static(self.compute)")):
        head = f"def test_{mode}(self):"
        if mode == "static" and test.no_static:
            head = f"@unittest.skip({test.no_static!r})\n{head}"
        elif test.is_risky:
            head = f"@isolated\n{head}"
        if test.error:
            said = _comment(f"torch raises {wording.shorten(test.error, 150)}").split("\n")
            lines = [
                *(said if mode == "dygraph" else ()),
                f"with self.assertRaises({test.errors}):",
                f"    {call}",
            ]
        else:
            lines = [f"self.check({call}, self.expected{tolerance})"]
        yield method(head, lines)


def _wrapped(line: str) -> list[str]:
    """Breaks a long line after commas inside brackets, at the end of a row if it can."""
    breaks, depth = [], 0
    if len(line) > _WIDTH - 4 and not re.search(r"""\bf['"]|'''|\"\"\"""", line):
        for token in tokenize.generate_tokens(io.StringIO(line.lstrip()).readline):
            depth += (token.string in ("(", "[", "{")) - (token.string in (")", "]", "}"))
            if token.string == "," and depth:
                breaks.append(token.end[1] + len(line) - len(line.lstrip()))
    indent, start, parts = " " * (len(line) - len(line.lstrip()) + 4), 0, list[str]()
    room = _WIDTH - 4 - len(indent)
    while len(line) - start > room and (ahead := [at for at in breaks[:200] if at > start]):
        fitting = [at for at in ahead if at - start <= room] or ahead[:1]
        end = ([at for at in fitting if line[at - 2] == "]"] or fitting)[-1]
        parts.append(line[start:end])
        start, breaks = end, breaks[breaks.index(end) :]
    first, *rest = *parts, line[start:]
    return [first, *(indent + each.lstrip() for each in rest)]


def _helpers_for(tests: str) -> str:
    """Gives the imports and the definitions of `helpers.py` that these tests need."""
    source = Path(__file__).with_name("helpers.py").read_text(encoding="utf-8")
    lines, needed, found = source.split("\n"), set(re.findall(r"\w+", tests)), list[str]()
    for node in reversed(ast.parse(source).body[1:]):
        first = min([node.lineno, *(each.lineno for each in getattr(node, "decorator_list", ()))])
        text = "\n".join(lines[first - 1 : node.end_lineno])
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            node.names = [each for each in node.names if (each.asname or each.name) in needed]
            gap = "\n" if "numpy" in text or "paddle" in text else ""
            found += [gap + ast.unparse(node)] if node.names else []
        elif re.findall(r"(?m)^(?:def |class )?(\w+)", text)[0] in needed:
            needed |= {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
            found.append(f"\n\n{text}")
    return "\n".join(reversed(found))
