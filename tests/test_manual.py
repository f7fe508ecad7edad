"""The manual: its examples run, its links lead somewhere, and it names every public name.

A page of the guide is run from top to bottom, as a reader would follow it:

- A `python` block is a notebook cell. If it starts with `# file: PATH`, it is saved there instead.
- Each line of an `sh` block is a command. It must succeed, unless it ends in `# exits with N`.
- Each line of a `text` block must be in the output of the block before it.
"""

import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest
from jupyter_client.manager import start_new_kernel
from markdown_it import MarkdownIt

import compatkit as ck

ROOT = Path(__file__).parent.parent
CHINESE = [ROOT / "README.zh.md", *sorted(ROOT.glob("docs/**/*.zh.md"))]
GUIDE = sorted({*ROOT.glob("docs/guide/*.md")} - {*CHINESE})
OTHERS = [
    ROOT / "README.md",
    ROOT / "docs/index.md",
    *sorted(ROOT.glob("docs/reference/*.md")),
    *sorted(ROOT.glob("docs/development/*.md")),
]
# These install the kit or start a server. `.ci/installed` installs it and runs `compatkit lab`.
NOT_RUN = {"make lab", "pip install .", "compatkit lab", "compatkit lab --language zh"}


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks_of(page):
    """The language and the text of each block of code. An indented block has no language."""
    return [(t.info, t.content) for t in tokens_of(page) if t.type in ("fence", "code_block")]


def inline_tokens_of(page, kind):
    return [each for token in tokens_of(page) for each in token.children or () if each.type == kind]


def anchors_of(page):
    """The fragments that GitHub gives the page's headings."""
    tokens = tokens_of(page)
    titles = [title.content for tag, title in zip(tokens, tokens[1:]) if tag.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


class Reader:
    """Follows a page with a notebook's kernel and a terminal, both in one folder."""

    def __init__(self, folder, kernel):
        self.folder = folder
        self.kernel = kernel
        self.output = ""

    def follow(self, language, text):
        if language == "python" and (named := re.match(r"# file: (\S+)\n", text)):
            path = self.folder / named[1]
            path.parent.mkdir(exist_ok=True)
            path.write_text(text, encoding="utf-8")
        elif language == "python":
            self.output = self.run_cell(text)
        elif language == "sh":
            commands = [line for line in text.splitlines() if line not in NOT_RUN]
            self.output = "".join(map(self.run_command, commands))
        else:
            assert language == "text", f"no test runs a block of the kind {language!r}"
            for line in text.splitlines():
                assert line in self.output, f"the page shows {line!r}, but got:\n{self.output}"

    def run_cell(self, code):
        shown = []

        def keep(message):
            content = message["content"]
            shown.append(content.get("text") or content.get("data", {}).get("text/plain", ""))

        reply = self.kernel.execute_interactive(code, output_hook=keep, timeout=600)["content"]
        assert reply["status"] == "ok", f"the cell failed:\n{code}\n{reply.get('evalue')}"
        return "\n".join(shown)

    def run_command(self, command):
        stated = re.search(r"# exits with (\d+)$", command)
        ran = subprocess.run(
            ["bash", "-c", command], cwd=self.folder, capture_output=True, text=True, timeout=600
        )
        output = ran.stdout + ran.stderr
        expected = int(stated[1]) if stated else 0
        assert ran.returncode == expected, f"{command} exited with {ran.returncode}:\n{output}"
        return output


@pytest.fixture
def reader(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    manager, kernel = start_new_kernel(cwd=tmp_path)
    yield Reader(tmp_path, kernel)
    kernel.stop_channels()
    manager.shutdown_kernel()


@pytest.mark.parametrize("page", [page for page in GUIDE if blocks_of(page)], ids=name_of)
def test_every_example_in_the_guide_runs_as_shown(page, reader):
    for language, text in blocks_of(page):
        reader.follow(language, text)


@pytest.mark.parametrize("page", CHINESE, ids=name_of)
def test_a_chinese_page_has_the_english_pages_examples(page):
    assert blocks_of(page) == blocks_of(page.with_name(page.name.replace(".zh", "")))


def test_a_wrong_example_fails(reader):
    for language, text, complaint in [
        ("python", "1 / 0", "the cell failed"),
        ("sh", "false", "exited with 1"),
        ("sh", "true  # exits with 1", "exited with 0"),
        ("text", "never printed", "the page shows"),
        ("yaml", "a: 1", "no test runs"),
        ("", "an indented block", "no test runs"),
    ]:
        with pytest.raises(AssertionError, match=complaint):
            reader.follow(language, text)


@pytest.mark.parametrize(
    "page", [page for page in OTHERS if "python" in dict(blocks_of(page))], ids=name_of
)
def test_the_python_examples_of_the_other_pages_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, text in blocks_of(page):
        if language == "python":
            exec(text, namespace)


@pytest.mark.parametrize("page", GUIDE + OTHERS + CHINESE, ids=name_of)
def test_links_lead_to_a_file_and_a_heading(page):
    links = [token.attrs["href"] for token in inline_tokens_of(page, "link_open")]
    links += [token.attrs["src"] for token in inline_tokens_of(page, "image")]
    broken = []
    for link in links:
        if "://" not in link:
            path, _, anchor = unquote(link).partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(link)
    assert not broken


def test_the_index_lists_every_page():
    index = ROOT / "docs/index.md"
    listed = {index.parent / token.attrs["href"] for token in inline_tokens_of(index, "link_open")}
    assert {page for page in GUIDE + OTHERS if page.parent.parent == index.parent} <= listed


def test_every_picture_of_the_guide_is_shown_with_alt_text():
    images = [image for page in GUIDE for image in inline_tokens_of(page, "image")]
    assert all(image.content for image in images)
    shown = {ROOT / "docs/guide" / image.attrs["src"] for image in images}
    assert shown == set(ROOT.glob("docs/guide/pictures/*"))


def test_every_public_name_exists_and_is_in_the_api_page():
    page = (ROOT / "docs/reference/api.md").read_text(encoding="utf-8")
    for name in ck.__all__:
        assert getattr(ck, name) is not None and f"`{name}`" in page, name
