"""The places at which a port that matches in this run may differ on other inputs."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence

from ..calls.varying import VARIANTS
from ..views import wording
from .classes import class_of
from .option import Option
from .rewritten import Rewritten
from .sites import Site
from .trials import EVALUATING, REAL, Choice

_WORDS = {EVALUATING: "in evaluation mode"} | {name: each.words for name, each in VARIANTS.items()}


def _of_a_site(choice: Choice, option: Option) -> Iterator[str]:
    site, failed = choice.site, choice.tried.get(option, {})
    if failed and REAL not in failed and not choice.is_lucky(option):
        yield f"{site.api} differs {wording.join(_WORDS[variant] for variant in failed)}"
    if choice.hides_a_write(option):
        yield f"{site.api} no longer changes its input, which may be read again"
    if choice.writes_through(option, "float view") and ".data" not in site.operands[0]:
        yield f"{site.api} writes through a view, which Paddle leaves out of the base's gradient"
    is_untried = site.seen and not (choice.is_informed or option.remedies or site.kind == "name")
    if is_untried and choice.options.is_known_to_differ():
        yield f"{site.api} was not tried on other inputs, and is known to differ on some"
    if site.api == "Tensor.or" and any(re.match("dtype (int|b?float)", w) for w in site.words):
        yield "`or` and `and` take a negative tensor for false in Paddle"
    if site.kind == "name" and site.consumer == "getattr":
        but = ", but for the classes that a string here names" if option.remedies else ""
        yield f"what `getattr` finds is Paddle's own, and is not ported{but}"
    # No trial asks this, as it damages Paddle's heap.
    if re.fullmatch(r"nn\.(functional\.nll_loss|NLLLoss)", site.api) and not option.cost:
        yield f"{site.api} fails with a label of -100"


def _handlers(text: str, ported: set[int]) -> Iterator[int]:
    """The lines of each `except RuntimeError` that guards a ported line."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Try) and ported & {*range(node.lineno, _end(node.body))}:
            for handler in node.handlers:
                caught = ast.walk(handler.type) if handler.type else ()
                names = {each.id for each in caught if isinstance(each, ast.Name)}
                if "RuntimeError" in names and "ValueError" not in names:
                    yield handler.lineno


def _end(block: list[ast.stmt]) -> int:
    return (block[-1].end_lineno or 0) + 1


def _late_settings(draft: Rewritten, sites: Sequence[Site]) -> Iterator[Site]:
    """The assignments to a setting that a stand-in has already handed to Paddle's class."""
    written = {f"is {class_of(site)}" for site, option in draft.chosen.items() if option.defines}
    settings = (site for site in sites if site.kind == "setting" and site.words & written)
    return (site for site in settings if site.name not in ("p", "inplace", "weight", "bias"))


def limits(
    draft: Rewritten, choices: Sequence[Choice], sites: Sequence[Site]
) -> Iterator[tuple[str, int, str]]:
    """The limits of a port: each with its file and line in the original, and why."""
    for site in _late_settings(draft, sites):
        yield site.file, site.line, f"Paddle's layer may not see `{site.name}` change"
    for choice in choices:
        site = choice.site
        yield from ((site.file, site.line, why) for why in _of_a_site(choice, draft.chosen[site]))
    for file, text in draft.originals.items():
        for line in _handlers(text, {site.line for site in draft.chosen if site.file == file}):
            yield file, line, "Paddle often raises ValueError where torch raises RuntimeError"
