"""Counts the turns of a snippet's loops, as two sides may raise at one place in different turns."""

from __future__ import annotations

import ast
import collections
import re

from .program import Program

NAME = "__turn__"
_LOOP = re.compile(r"\b(for|while)\b")
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Turns:
    def __init__(self) -> None:
        self._loops: list[ast.stmt | ast.expr] = []
        self._counts = collections.Counter[int]()

    def __call__(self, loop: int, starts: bool) -> bool:
        self._counts[loop] = 0 if starts else self._counts[loop] + 1
        return True

    def watch(self, program: Program) -> bool:
        """Makes each loop call `NAME` as a turn starts. False if there are none."""
        source = program.source
        if not (("for" in source or "while" in source) and _LOOP.search(source)):
            return False
        for node in list(ast.walk(program.tree)):
            if isinstance(node, (ast.For, ast.While)):
                node.body.insert(0, ast.Expr(self._counter(node, node)))
            elif isinstance(node, _COMPREHENSIONS):
                for generator in node.generators:
                    generator.ifs.insert(0, self._counter(node, generator))
        ast.fix_missing_locations(program.tree)
        return True

    def _counter(self, whole: ast.stmt | ast.expr, loop: ast.AST) -> ast.Call:
        """The call for each turn. A `for` counts afresh whenever it is entered."""
        turn, start = (
            ast.Call(ast.Name(NAME, ast.Load()), [*map(ast.Constant, (len(self._loops), s))], [])
            for s in (False, True)
        )
        self._loops.append(whole)
        if isinstance(loop, (ast.For, ast.comprehension)):
            loop.iter = ast.BoolOp(ast.And(), [start, loop.iter])
        return turn

    def around(self, sites: list[list[int]]) -> list[list[int]]:
        """The line, column and turns so far of each loop that holds a site, outermost first."""
        return [
            [loop.lineno, loop.col_offset, self._counts[at]]
            for site in sites
            for at, loop in enumerate(self._loops)
            if [loop.lineno, loop.col_offset][: len(site)]
            <= site
            <= [loop.end_lineno or 0, loop.end_col_offset or 0]
        ]
