"""`compatkit site`: notebooks, the manual and the atlas as static pages that work offline."""

from __future__ import annotations

import json
import re
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..atlas.findings import known
from ..core.errors import UsageError
from . import api_pages, editions, manual, publishing, search, sphinx_build
from .catalogues import translator
from .files import LANGUAGE_KEY, LANGUAGE_NAMES, LOCALES, find, read, shipped, to_bytes
from .pages import Page, raw, unanswered


def _write(path: Path, data: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)


def _contents(entries: Iterable[str], caption: str = "", hidden: bool = True) -> str:
    """One group of pages in the sidebar. Unless it is hidden, the page lists them too."""
    options = [":titlesonly:"]
    options += [f":caption: {json.dumps(caption)}"] if caption else []
    options += [":hidden:"] if hidden else []
    return "\n".join(["\n\n```{toctree}", *options, "", *entries, "```"])


def _entry(name: str, text: str) -> str:
    """A page's line in the contents. Lessons refer to each other by their files' numbers."""
    number = re.match(r"0*([1-9]\d*)_", name.rpartition("/")[2])
    title = re.sub(r"[`\\]", "", text.lstrip().partition("\n")[0].removeprefix("# "))
    return f"{number[1]}. {title} <{name}>" if number else name


class _Edition:
    """The site in one language. `prefix` is its folder in the site: none for the first one."""

    def __init__(self, paths: dict[Path, Path], language: str, prefix: str) -> None:
        self._paths, self._language, self._prefix = paths, language, prefix
        self._up = "../" * prefix.count("/")
        self.say = translator(Path(__file__), language)
        taken = {relative.parts[0].removesuffix(".ipynb") for relative in paths}
        self._atlas, self._manual = (f"api/{n}" if n in taken else n for n in ("atlas", "manual"))
        self._texts = {"index": "# " + self.say("Notebooks")}
        self._files: dict[str, bytes] = {}

    def _notebook(self, relative: Path) -> Any:
        """A notebook as it is published. Only the course's own have translations."""
        path = self._paths[relative]
        is_translated = self._language != "en" and (shipped() / relative).is_file()
        return unanswered(editions.notebook(path, self._language) if is_translated else read(path))

    def _add_notebooks(self, site: Path) -> dict[str, list[str]]:
        """Adds a page and a download for each notebook. Returns the entries of each folder."""
        folders: dict[str, list[str]] = {"": []}
        for relative, path in self._paths.items():
            notebook, name = self._notebook(relative), relative.with_suffix("").as_posix()
            _write(site / "_notebooks" / relative, to_bytes(notebook))
            folds = self.say("This cell's code"), self.say("Code to start from, and its result")
            page = Page(path, notebook.cells, *folds)
            copy = quote(f"{'../' * name.count('/')}_notebooks/{relative.as_posix()}")
            words = self.say("Download this as a notebook")
            link = f'<p><a href="{copy}" download>{words}</a></p>'
            self._texts[name] = f"{page.text}\n\n{raw(link)}"
            self._files |= page.files
            if name != "index":
                folders.setdefault(name.rpartition("/")[0], []).append(_entry(name, page.text))
        return folders

    def _add_manual(self) -> list[str]:
        """Adds the manual's pages. Returns the guide's; the manual's index leads to the others."""
        pages = manual.pages(self._manual, self._language, self._paths.keys())
        for name, page in pages.items():
            self._texts[name] = page.text
            self._files |= page.files
        index, *rest = pages
        guide = [name for name in rest if name.startswith(f"{self._manual}/guide/")]
        self._texts[index] += _contents(f"/{name}" for name in rest if name not in guide)
        return guide

    def build(self, sources: Path, root: Path, prefixes: dict[str, str]) -> list[str]:
        """Writes this edition into the site at `root`, and returns the warnings."""
        site = root / self._prefix
        captions = {"ops": self.say("Lessons"), "workflows": self.say("Workflows")}
        folders = self._add_notebooks(site)
        groups = [(captions.get(name, name), entries) for name, entries in folders.items()]
        guide = self.say("Guide"), self._add_manual()
        groups.insert(1 if "ops" in folders else len(groups), guide)  # in the course, at the top
        groups.append((self.say("Look up"), ["api/index", self._atlas, f"{self._manual}/index"]))
        for caption, entries in groups:
            self._texts["index"] += _contents(entries, caption, Path("index.ipynb") in self._paths)
        listing = raw(api_pages.search(f"../{self._up}api/"))
        self._texts["api/index"] = "# " + self.say("Every API") + f"\n\n{listing}"
        self._texts[self._atlas] = "# " + self.say("Every finding")
        for name, text in self._texts.items():
            _write(sources / f"{name}.md", text)
        for name, data in self._files.items():
            _write(sources / name, data)
        others = {
            LANGUAGE_NAMES[language]: self._up + prefix
            for language, prefix in prefixes.items()
            if language != self._language
        }
        warnings = sphinx_build.run(sources, site, self._language, others)
        search.add_apis(site / "searchindex.js", self._up)
        links = api_pages.navigation("../" * self._atlas.count("/"))
        _write(site / f"{self._atlas}.html", known().to_html().replace("<h1", f"{links}<h1", 1))
        return warnings


def _prefixes(paths: dict[Path, Path]) -> dict[str, str]:
    """The languages of a site, each with its folder. The English course gets all of them."""
    marked = {read(path).metadata.get(LANGUAGE_KEY) for path in paths.values()}
    if own := [language for language in LOCALES if language in marked]:
        return {own[0]: ""}
    lessons = [each for each in paths if each.stem != "index" and (shipped() / each).is_file()]
    taken = {"en", *(relative.parts[0] for relative in paths)}
    return {"en": ""} | {each: f"{each}/" for each in LOCALES if lessons and each not in taken}


def _by_number(path: Path) -> list[Any]:
    """A key that sorts chapter 2 before chapter 10."""
    pieces = re.split(r"(\d+)", path.as_posix())
    return [int(each) if at % 2 else each for at, each in enumerate(pieces)]


def build(course: Path, site: Path, language: str | None = None) -> int:
    """Writes a page for each notebook, from its stored outputs. Returns how many pages.

    With a `language`, the site is in that one alone.
    """
    ours = {(site / name).resolve() for name in publishing.written(site) if name.endswith(".ipynb")}
    found = sorted((p for p in find([course]) if p.resolve() not in ours), key=_by_number)
    paths = {p.relative_to(course) if course.is_dir() else Path(p.name): p for p in found}
    if not paths:
        raise UsageError(f"{course} has only the site's own copies of notebooks; name their source")
    prefixes, warnings = {language: ""} if language else _prefixes(paths), []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        made = folder / "site"
        for each, prefix in prefixes.items():
            warnings += _Edition(paths, each, prefix).build(folder / each, made, prefixes)
        for name, text in api_pages.pages():
            _write(made / "api" / name, text)
        publishing.publish(made, site)
        for line in dict.fromkeys(warnings):
            print(line, file=sys.stderr)
        return sum(1 for _ in made.rglob("*.html"))
