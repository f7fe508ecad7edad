"""What a search shows: the input that it found, or that there was none."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any, Self

from ..comparison import Comparison
from ..core.record import Record
from ..views import listing, wording
from ..views.blocks import Banner, Block, Sentence
from ..views.html import to_html
from ..views.picture import Picture
from ..views.progress import in_kernel
from ..views.text import to_text
from .axes import assignment


class Found(Comparison):
    """A Comparison whose picture spells out the inputs that a search chose."""

    _given = ""

    @classmethod
    def by(cls, record: Record, values: Mapping[str, Any]) -> Self:
        """The record, with the values that the search drew for it."""
        found = cls.of(record)
        lines = (
            line
            for n, value in values.items()
            for line in assignment(n, value, "torch", found.code)
        )
        found._given = "\n".join(
            line if len(line) <= 400 else f"{line[:300]} … {line[-90:]}" for line in lines
        )
        return found

    def _picture(self) -> Picture:
        shown = super()._picture()
        if self._given:
            shown.listings.insert(0, ("the input that was found", self._given))
        return shown


def say_none(records: Sequence[Record], aspects: Sequence[str]) -> None:
    """Tells what a search that found nothing has tried. A notebook shows nothing for None."""
    wanted = f" in {wording.join(aspects, last='or')}" if aspects else ""
    title = f"no difference{wanted} found in {wording.count(len(records), 'example')}"
    agreed = [record for record in records if record.verdict == "same"]
    raised = sum(bool(record.observations[0].error) for record in agreed)
    others = [record for record in records if record.verdict == "differs"]
    how = ", ".join(dict.fromkeys(aspect for record in others for aspect in record.aspects))
    counts = {
        "gave the same result": len(agreed) - raised,
        "raised on every side": raised,
        f"differed in another way ({how})": len(others),
        "could not be judged": len(records) - len(agreed) - len(others),
    }
    tally = wording.join(f"{count:,} {words}" for words, count in counts.items() if count)
    line = f"{tally}. Other inputs may still differ: try more examples= or another seed=."
    if not in_kernel():
        print(f"{title}: {line}", file=sys.stderr)
        return
    from IPython.display import display

    kind = "same" if listing.overall(records) == "same" else "inconclusive"
    blocks: list[Block] = [Banner(kind, title, glyph_in_text=False), Sentence(line)]
    display({"text/plain": to_text(blocks), "text/html": to_html(blocks)}, raw=True)
