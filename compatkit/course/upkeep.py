"""Brings the catalogues and the translated pages up to date: `make translations` runs this."""

from __future__ import annotations

from pathlib import Path

from babel.messages.extract import extract_from_file

from . import catalogues, editions, messages
from .files import LANGUAGE_NAMES, LOCALES, find, guide_pages, shipped

TRANSLATED = [language for language in LOCALES if language != "en"]
_NOTICE = "<!-- Made from {} and its catalogue by `make translations`. Edit those. -->\n"


def _messages_of(source: Path) -> list[str]:
    """Each message of a page, a notebook or a module, in order."""
    if source.suffix == ".py":
        return [str(each[1]) for each in extract_from_file("python", source, {"say": None})]
    found = []

    def note(message: str) -> str:
        found.append(message)
        return message

    if source.suffix == ".md":
        messages.in_markdown(source.read_text("utf-8"), note)
    else:
        editions.notebook(source, "en", note)
    return found


def all_messages(language: str) -> dict[Path, list[str]]:
    """The messages that each catalogue should have, by its path."""
    wanted: dict[Path, list[str]] = {}
    for source in [*guide_pages(), *find([shipped()]), Path(__file__).with_name("site.py")]:
        wanted.setdefault(catalogues.path_of(source, language), []).extend(_messages_of(source))
    return {path: list(dict.fromkeys(found)) for path, found in wanted.items()}


def untranslated(language: str) -> list[str]:
    """A line for each message that this edition shows in English for want of a translation."""
    return [
        f"{path.name}: {message}"
        for path, found in all_messages(language).items()
        for message in found
        if message not in catalogues.translations(path)
    ]


def translated_pages(language: str) -> dict[Path, str]:
    """The text of each page that lies beside its English source, for those who read on GitHub."""
    made = {}
    for source in guide_pages():
        path = source.with_suffix(f".{language}.md")
        text = editions.page(source, language, side_by_side=True)
        switch = f"[{LANGUAGE_NAMES[language]}]({path.name})"
        made[path] = _NOTICE.format(source.name) + text.replace(switch, f"[English]({source.name})")
    return made


def main() -> None:
    for language in TRANSLATED:
        for path, found in all_messages(language).items():
            catalogues.update(path, found)
        for path, text in translated_pages(language).items():
            path.write_text(text, "utf-8", newline="\n")
        lacking = untranslated(language)
        print(*lacking, f"{language}: {len(lacking)} untranslated", sep="\n")


if __name__ == "__main__":
    main()
