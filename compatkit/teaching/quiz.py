"""`quiz`: a prediction, marked by what the run shows."""

from __future__ import annotations

import ast
import decimal
import math
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import ipywidgets
import numpy as np

from ..comparison import Comparison
from ..core.errors import UsageError
from ..core.messages import Node
from ..core.observation import Observation
from ..core.outcome import ASPECTS, NOTES
from ..core.targets import DEFAULT, Targets
from ..core.tensors import NUMBERS, leaves, to_array, widen
from ..preparing.namespace import notebook_case
from ..preparing.snippets import decode
from ..preparing.sources import read_bytes
from ..running.runner import run as run_case
from ..views import wording
from ..views.blocks import Block, Code, Fold, Gap, Sentence, Span, Text
from ..views.html import to_html
from ..views.text import to_text
from ..views.widgets import Panel

Claim = Callable[[Comparison], object]

_USUAL = {
    "same": "Same result",
    "both raise": "Both raise",
    "value": "Other values",
    "shape": "Another shape",
    "dtype": "Another dtype",
    "structure": "Another kind of result",
    "grad": "Other gradients",
    "accepts": "Only {reference} raises",
    "raises": "Only {candidate} raises",
    "crash": "A crash or hang",
}
"""The choices of a quiz that has none of its own, by the fact that each claims."""
_FACTS = dict.fromkeys([*_USUAL, "differs", *ASPECTS, *NOTES])
_NONE = "None of these"
_REVEAL = "Reveal the answer"
_FEEDBACK = re.compile(
    r"(?s)(</details></div><div[^>]*>)<div><b>(?:✓|✗|Not marked).*?</div>(.*)</div>"
)
"""What `html_form` ends in after a click: the mark with the choice, then the reason and the run."""


class _Written(float):
    """A number that remembers its digits: 0.10 claims more than 0.1 does."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text


def _read(source: str) -> Any:
    """As `ast.literal_eval`, with nan and inf, and with each number's digits."""

    def value(node: ast.expr) -> Any:
        if isinstance(node, (ast.List, ast.Tuple)):
            return list(map(value, node.elts))
        if isinstance(node, ast.Dict):
            return {value(k): value(v) for k, v in zip(node.keys, node.values) if k}
        text = "".join((ast.get_source_segment(source, node) or "").split())
        if text.lstrip("+-").lower() in ("nan", "inf"):
            return float(text)
        found = ast.literal_eval(node)
        return _Written(text) if isinstance(found, float) else found

    return value(ast.parse(source, mode="eval").body)


def _numbers(value: Any) -> Any:
    """Arrays and tuples as nested lists, so that a choice can be written either way."""
    if isinstance(value, np.ndarray):
        return widen(value).tolist()
    if isinstance(value, Mapping):
        return {key: _numbers(each) for key, each in value.items()}
    return list(map(_numbers, value)) if isinstance(value, (list, tuple)) else value


def _reads_as(found: Any, said: Any) -> bool:
    """Whether a value is the one that was said. Decimals need be right only as far as they go."""
    if isinstance(found, list) and isinstance(said, list):
        return len(found) == len(said) and all(map(_reads_as, found, said))
    if isinstance(found, dict) and isinstance(said, dict):
        return found.keys() == said.keys() and all(_reads_as(found[k], said[k]) for k in found)
    if isinstance(found, complex) and isinstance(said, complex):
        return _reads_as([found.real, found.imag], [said.real, said.imag])
    if not (isinstance(found, float) and isinstance(said, float)):
        return bool(found == said)
    if not (np.isfinite(said) and np.isfinite(found)):
        return str(found) == str(said)
    written = decimal.Decimal(str(said))
    place = int(written.as_tuple().exponent)
    if place > 0:  # such as 1e20, which float32 cannot hold exactly
        return math.isclose(found, said, rel_tol=1e-7)
    if said.is_integer() and place >= -1:
        return found == said
    return abs(decimal.Decimal(found) - written) <= decimal.Decimal(5).scaleb(place - 1) or (
        found == said
    )


def _candidate(run: Comparison) -> Observation:
    """The side that the choices speak of: the first Paddle, if there is one."""
    sides = list(zip(run.case.targets, run.observations))[1:]
    return min(sides, key=lambda side: side[0].framework != "paddle")[1]


def _gives(seen: Observation, said: Any) -> bool:
    """Whether a side gave the value that a choice names."""
    found = _numbers(seen.value)
    if seen.last and seen.variables and not seen.has_value and not isinstance(said, Mapping):
        found = found.get(seen.last, found)  # the snippet ends in an assignment
    return bool(seen.result) and _reads_as(found, _numbers(said))


def _elements(leaf: Node) -> list[str]:
    """A value's elements as they are shown, so that neither dtype nor rounding tells them apart."""
    if "data" not in leaf and leaf["kind"] not in NUMBERS:
        return [wording.plain(leaf)]
    return [wording.number(complex(each)) for each in widen(to_array(leaf)).ravel().tolist()]


def _also_differs(first: Node, second: Node) -> set[str]:
    """What else differs in two results of another shape or kind. The judge looks no further."""
    sides = [[leaf for _, leaf in leaves(node, "")] for node in (first, second)]
    shapes = [[leaf.get("shape", []) for leaf in side] for side in sides]
    dtypes = [{leaf["dtype"] for leaf in side if "dtype" in leaf} for side in sides]
    values = [[text for leaf in side for text in _elements(leaf)] for side in sides]
    found = {
        "shape": shapes[0] != shapes[1],
        "dtype": all(dtypes) and dtypes[0] != dtypes[1],
        "value": values[0] != values[1],
    }
    return {fact for fact, holds in found.items() if holds}


def _facts(run: Comparison) -> set[str]:
    """All that can truly be said of a run, which is more than the judge needs for its verdict."""
    reference, candidate = run.observations[0], _candidate(run)
    facts = {*run.aspects, *run.notes, run.verdict} - {"accepts", "raises"}
    if reference.error and candidate.error:
        return facts - {"same"} | {"both raise"}
    implied = {
        "accepts": reference.error,
        "raises": candidate.error,
        "crash": "hang" in facts,
        "value": "mutation" in facts,
    }
    if reference.result and candidate.result and facts & {"shape", "structure"}:
        facts |= _also_differs(reference.result, candidate.result)
    return facts | {fact for fact, holds in implied.items() if holds}


def _claim(said: Any) -> Claim:
    """A choice as a test of the run."""
    if callable(said):
        return said  # type: ignore[no-any-return]
    if isinstance(said, str):
        if said in _FACTS:
            return lambda run: said in _facts(run)
        try:
            said = _read(said.strip())
        except (ValueError, SyntaxError, TypeError):
            raise UsageError(
                f"a quiz cannot tell whether {said!r} is true. Say what it claims, as in "
                f"choices={{{said!r}: 'shape'}}: a value, a function of the Comparison, or one of "
                f"{', '.join(_FACTS)}."
            ) from None
    return lambda run: _gives(_candidate(run), said)


def _choices(given: Any, run: Comparison) -> dict[str, Claim]:
    """Each button's words, and what it claims."""
    sides = {"reference": run[0].target, "candidate": _candidate(run).target}
    usual = {fact: words.format(**sides) for fact, words in _USUAL.items()}
    if given is None:
        given = [fact for fact in usual if run.case.grad or fact != "grad"]
    if isinstance(given, Iterable) and not isinstance(given, (str, Mapping)):
        by_words = {words.lower(): fact for fact, words in usual.items()}
        listed, given = given, {}
        for each in listed:
            if callable(each):
                raise UsageError("a function needs words for its button: choices={'words': f}")
            said = by_words.get(each.lower(), each) if isinstance(each, str) else each
            given[usual.get(str(said), str(said))] = said
    if not isinstance(given, Mapping) or len(given) < 2:
        raise UsageError("choices= takes a list or a dict of two or more different choices")
    return {str(words): _claim(said) for words, said in given.items()}


class Quiz(Panel):
    """A question with a button for each choice. The run decides which are right."""

    def __init__(self, comparison: Comparison, question: str, why: str, choices: Any) -> None:
        self.comparison, self._question, self._why = comparison, question, why
        claims = _choices(choices, comparison)
        self.answers: list[str] = []
        """The right choices; none if the run was inconclusive."""
        if comparison.verdict != "inconclusive":
            self.answers = [words for words, holds in claims.items() if holds(comparison)]
            self.answers = self.answers or [_NONE]
        self.buttons = {
            words: ipywidgets.Button(description=words, tooltip=words, layout={"width": "auto"})
            for words in (*claims, *self.answers)
        }
        for button in self.buttons.values():
            button.on_click(lambda pressed: self.answer(pressed.description))
        self.feedback = ipywidgets.HTML()
        row = ipywidgets.Box(list(self.buttons.values()), layout={"flex_flow": "row wrap"})
        super().__init__([ipywidgets.HTML(to_html(self._asked())), row, self.feedback])

    def _code(self) -> str:
        case = self.comparison.case
        sides = (f"# --- {name}\n{code.strip()}" for name, code in case.sides.items())
        return "\n".join([case.code.strip(), *sides])

    def _asked(self) -> list[Block]:
        question = Sentence([Span("Predict.", "bold"), f" {self._question}"])
        return [question, Code(self._code(), indent=0)]

    def _truth(self) -> str:
        return "; ".join(self.answers) or "No choice fits this run"

    def _revealed(self, lead: Text) -> list[Block]:
        why: list[Block] = [Gap(), Sentence(self._why), Gap()] if self._why else []
        return [Sentence(lead), *why, *self.comparison.blocks()]

    def answer(self, choice: str) -> bool:
        """What a click does: reveals the run, and says whether `choice` was right."""
        if choice not in self.buttons:
            raise UsageError(f"choose one of: {', '.join(self.buttons)}")
        right = choice in self.answers
        if right:
            others = "; ".join(each for each in self.answers if each != choice)
            mark, more = "✓ Right.", f"{choice}." + (f" Also true: {others}." if others else "")
        elif self.answers:
            mark, more = "✗ Not quite.", f"You said: {choice}. Answer: {self._truth()}."
        else:
            mark, more = "Not marked.", "The run was inconclusive."
        self.feedback.value = to_html(self._revealed([Span(mark, "bold"), f" {more}"]))
        for words, button in self.buttons.items():
            button.icon = "check" if words in self.answers else "times" if words == choice else ""
        return right

    def text_form(self) -> str:
        told = [Sentence(" · ".join(self.buttons), "Choices"), Sentence(self._truth(), "Answer")]
        blocks = [*self._asked(), *told, *self.comparison.blocks(), Sentence(self._why)]
        return to_text(blocks).rstrip()

    def html_form(self) -> str:
        """Each choice is a fold with its mark, so it can be answered without Python."""
        right = [Span("✓ Right.", "bold"), Span(f" {self._why}")]
        wrong = [Span("✗ Not quite.", "bold"), Span(" Try another.")]
        choices = [
            Fold(words, [Sentence(right if words in self.answers else wrong)], boxed=True)
            if self.answers
            else Fold(words, [Sentence("Not marked.")], boxed=True)
            for words in self.buttons
        ]
        answer = Fold(_REVEAL, self._revealed(Span(self._truth(), "bold")))
        return to_html([*self._asked(), *choices]) + (self.feedback.value or to_html([answer]))


def without_answer(html: str) -> str:
    """A saved quiz without the choice that was made, and with the run folded away again."""
    return _FEEDBACK.sub(rf"\1<details><summary>{_REVEAL}</summary>\2</details></div>", html)


def quiz(
    code: str,
    question: str = "How will the two compare?",
    why: str | Path = "",
    *,
    choices: Iterable[Any] | Mapping[str, Any] | None = None,
    targets: Targets = DEFAULT,
    **options: Any,
) -> Quiz:
    """Asks how the frameworks will compare on `code`, then shows `why` and the run.

    Each of `choices` is a claim: a fact such as "same" or "shape", the value that the candidate
    gives, or a function of the Comparison. A dict gives each claim your own words. Give `why` as
    the `Path` of a text file to keep it out of the notebook's source. In a notebook, `code` can
    use its variables.
    """
    if isinstance(why, Path):
        why = " ".join(decode(read_bytes(why), str(why)).split())
    case = notebook_case(code, targets, **options)
    return Quiz(Comparison.of(run_case(case)), question, why, choices)
