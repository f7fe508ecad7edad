"""The project itself: its pins, its public names and its manual."""

import re
import tomllib
from pathlib import Path

import pytest
import yaml

import compatkit as ck

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_conda_pins_agree_with_pips():
    pins = dict(re.findall(r"(?m)^([\w-]+)==(\S+)", (ROOT / "constraints.txt").read_text()))
    *conda, pip = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    found = dict(re.split("==?", each) for each in (*conda, *pip["pip"]) if "=" in each)
    found["torch"] = found.pop("pytorch-cpu")
    del found["python"], pins["mypy"], pins["ruff"], pins["transformers"]
    assert found == pins
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert pins.keys() <= {re.match(r"[\w-]+", each)[0] for each in needed}


def test_a_folder_does_not_hide_the_function_of_its_name():
    exec("import compatkit.atlas.plan, compatkit.trace.run, compatkit.explore.plot", {})
    assert all(map(callable, (ck.atlas, ck.trace, ck.explore)))


def test_every_public_name_exists_and_is_in_the_api_page():
    page = (ROOT / "docs/api.md").read_text()
    for name in ck.__all__:
        assert getattr(ck, name) is not None and re.search(rf"\b{name}\b", page), name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_examples_run_and_its_links_lead_somewhere(page, tmp_path, monkeypatch):
    text = page.read_text()
    links = re.findall(r"\]\(([^:)#]+)(?:#[^)]*)?\)", text)
    assert not [link for link in links if not (page.parent / link).exists()]
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for block in re.findall(r"(?ms)^```python\n(.*?)^```", text):
        exec(block, namespace)
