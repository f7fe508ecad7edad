"""What the site adds to Sphinx's search: Chinese words, and the pages of the APIs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from sphinx.search import js_index
from sphinx.search.en import SearchEnglish

from ..knowledge import shipped
from ..knowledge.lookup import spelt
from .api_pages import file_name

_HAN = r"\u3400-\u9fff"


class EnglishAndChinese(SearchEnglish):
    """Finds Chinese, which has no spaces, by its characters and each pair of neighbours."""

    js_splitter_code = rf"""
var splitQuery = query => [
  ...query.split(/[{_HAN}]|[^\p{{Letter}}\p{{Number}}_]/u).filter(Boolean),
  ...(query.match(/[{_HAN}]+/g) || []).flatMap(run =>
    run.length == 1 ? [run] : [...run.slice(1)].map((next, at) => run[at] + next)),
];
const ownStemmer = new Stemmer();
window.Stemmer = class {{
  stemWord = word => /[{_HAN}]/.test(word) ? word + "__" : ownStemmer.stemWord(word);
}};
"""

    def stem(self, word: str) -> str:
        """Lengthens Chinese terms. Sphinx would not require one of two letters beside a longer."""
        return f"{word}__" if re.match(f"[{_HAN}]", word) else super().stem(word)

    def split(self, input: str) -> list[str]:
        pairs = re.findall(f"(?=([{_HAN}]{{2}}))", input)
        return [*super().split(re.sub(f"([{_HAN}])", r" \1 ", input)), *pairs]


def _spellings(api: str) -> Iterator[str]:
    """The names that someone may type for an API."""
    last = api.rpartition(".")[2]
    yield from (last, api, f"torch.{api}", spelt(api), api.replace("nn.functional.", "F."))
    if api.startswith("Tensor."):
        yield f"x.{last}"
    if paddle := shipped.names()[api]["paddle"]:
        yield paddle


def add_apis(path: Path, up: str) -> None:
    """Adds each API's page to a search index. `up` leads from the index to the site's root."""
    index = js_index.loads(path.read_text("utf-8"))
    for api in shipped.names():
        for spelling in dict.fromkeys(map(str.lower, _spellings(api))):
            index["indexentries"].setdefault(spelling, []).append([len(index["titles"]), "", True])
        index["titles"].append(spelt(api))
        index["docnames"].append(f"{up}api/{file_name(api)}")
        index["filenames"].append(file_name(api))
    path.write_text(js_index.dumps(index), "utf-8")
