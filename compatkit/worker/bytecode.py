"""Answers questions about compiled code, alike on every version of Python that a worker runs on."""

from __future__ import annotations

import dis
import functools
import inspect
import itertools
import linecache
from collections.abc import Iterator
from types import CodeType

_IMPORT = dis.opmap["IMPORT_NAME"]
_STORE_ATTR, _DELETE_ATTR = dis.opmap["STORE_ATTR"], dis.opmap["DELETE_ATTR"]
_VARIABLE_LOADS = ("LOAD_NAME", "LOAD_FAST", "LOAD_GLOBAL", "LOAD_DEREF")
_MAY_FAIL = (
    "CALL", "BINARY", "INPLACE", "UNARY", "COMPARE", "STORE_SUBSCR", "STORE_SLICE", "LOAD_ATTR",
    "LOAD_METHOD", "RAISE", "UNPACK",
)  # fmt: skip


def inner(code: CodeType) -> list[CodeType]:
    """The functions, classes and comprehensions that are written directly in `code`."""
    return [each for each in code.co_consts if type(each) is CodeType]


def nested(code: CodeType) -> list[CodeType]:
    """`code`, and all the code that is written in it."""
    found = [code]
    for each in found:
        found += inner(each)
    return found


def is_def(code: CodeType) -> bool:
    """Whether it is the body of a `def`, and not of a class, a lambda or a comprehension."""
    return code.co_name.isidentifier() and bool(code.co_flags & inspect.CO_OPTIMIZED)


def names_outside_defs(code: CodeType) -> tuple[str, ...]:
    """The globals and attributes that `code` names, but for those in the bodies of its `def`s."""
    names = code.co_names
    for each in code.co_consts:
        if type(each) is CodeType and not is_def(each):
            names += names_outside_defs(each)
    return names


def imports(code: CodeType) -> list[str]:
    """The modules that the `import` statements directly in `code` name."""
    if _IMPORT not in code.co_code[::2]:
        return []
    return [each.argval for each in instructions(code) if each.opcode == _IMPORT]


def stored_names(code: CodeType) -> set[str]:
    """The variables that top-level code assigns."""
    return {each.argval for each in instructions(code) if each.opname == "STORE_NAME"}


def sets_attributes(code: CodeType) -> bool:
    """Whether it sets or deletes an attribute of anything but `self`."""
    operations = code.co_code[::2]
    if _STORE_ATTR not in operations and _DELETE_ATTR not in operations:
        return False
    steps = instructions(code)
    return any(
        step.opcode in (_STORE_ATTR, _DELETE_ATTR) and _loads(before)[-1:] != ["self"]
        for before, step in zip(steps, steps[1:])
    )


def has_loop(code: CodeType) -> bool:
    jumps = (*dis.hasjrel, *dis.hasjabs)
    return any(each.opcode in jumps and each.argval <= each.offset for each in instructions(code))


@functools.lru_cache(256)
def instructions(code: CodeType) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))


def passes_keywords(code: CodeType, offset: int) -> bool:
    """Whether the call at `offset` is given any argument by name."""
    ran = [each.opname for each in instructions(code) if each.offset <= offset]
    return any("KW" in name or name == "DICT_MERGE" for name in ran[-3:])


def _loads(step: dis.Instruction) -> list[str]:
    """The variables that an instruction loads. From Python 3.13 on, it may load two."""
    if not step.opname.startswith(_VARIABLE_LOADS):
        return []
    return list(step.argval) if isinstance(step.argval, tuple) else [step.argval]


def _lines(code: CodeType) -> Iterator[tuple[dis.Instruction, int]]:
    starts, line = dict(dis.findlinestarts(code)), code.co_firstlineno
    for each in instructions(code):
        line = starts.get(each.offset) or line
        yield each, line


def variables_on_line(code: CodeType, line: int) -> set[str]:
    """The variables that one line of `code` loads."""
    return {name for each, at in _lines(code) if at == line for name in _loads(each)}


def variables_in_expression(code: CodeType, offset: int) -> list[str]:
    """The variables of the expression that ends at `offset`. None are known before Python 3.11."""
    spans = [
        (each, (at.lineno, at.col_offset), (at.end_lineno, at.end_col_offset))
        for each in instructions(code)
        if (at := getattr(each, "positions", None)) and None not in at
    ]
    if not (before := [span for span in spans if span[0].offset <= offset]):
        return []
    _, start, end = before[-1]
    inside = (each for each, low, high in spans if start <= low and high <= end)
    return sorted({name for each in inside for name in _loads(each)})


def site(code: CodeType, offset: int, line: int) -> list[int]:
    """The line and column where an instruction's expression ends; before Python 3.11, the line.

    Expressions run in the order of their ends, so sites can be compared.
    """
    if not hasattr(code, "co_positions"):
        return [line]
    _, end, _, column = next(itertools.islice(code.co_positions(), offset // 2, None))
    return [end or line, column or 0]


def expression_at(code: CodeType, offset: int) -> str:
    """The source of the expression that an instruction evaluates, on one line, if it is known."""
    if not hasattr(code, "co_positions"):
        return ""
    first, last, start, end = next(itertools.islice(code.co_positions(), offset // 2, None))
    if not first or not last or start is None or end is None:
        return ""
    lines = [linecache.getline(code.co_filename, at).encode() for at in range(first, last + 1)]
    lines[-1] = lines[-1][:end]  # columns count bytes
    lines[0] = lines[0][start:]
    return " ".join(line.decode(errors="replace").strip() for line in lines).strip()


def sites(code: CodeType) -> Iterator[tuple[int, list[int]]]:
    """The offset and `site` of each instruction that may call a framework."""
    for each, line in _lines(code):
        if each.opname.startswith(_MAY_FAIL):
            at = getattr(each, "positions", None)
            yield each.offset, [at.end_lineno or line, at.end_col_offset or 0] if at else [line]


def operation_at(code: CodeType, offset: int) -> str:
    """The name of the instruction at `offset`."""
    operations = code.co_code
    while dis.opname[operations[offset]] == "CACHE":  # a frame may point just past its call
        offset -= 2
    return dis.opname[operations[offset]]
