"""The project itself: its pins, its layers, its public names and its manual."""

import ast
import graphlib
import re
import subprocess
import sys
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


def imports():
    """Each module of the package, with the package's modules that it imports at run time."""
    files = {
        ".".join(p.relative_to(ROOT).with_suffix("").parts): p
        for p in ROOT.glob("compatkit/**/*.py")
    }
    graph = {}
    for name, path in files.items():
        tree = ast.parse(path.read_text())
        tree.body = [
            n for n in tree.body if "TYPE_CHECKING" not in ast.dump(getattr(n, "test", ast.Pass()))
        ]
        graph[name] = set()
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.level:
                base = ".".join([*name.split(".")[: -node.level], *filter(None, [node.module])])
                for alias in node.names:
                    options = [
                        f"{base}.{alias.name}",
                        f"{base}.{alias.name}.__init__",
                        base,
                        f"{base}.__init__",
                    ]
                    graph[name].add(next(each for each in options if each in files))
    return graph


def test_imports_have_no_cycle_and_the_worker_stands_alone():
    graph = imports()
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)
    allowed = {
        "worker": {"worker", "core"},
        "core": {"worker", "core"},
        "judge": {"worker", "core", "judge", "views"},
        "running": {"worker", "core", "judge", "running"},
        "views": {"worker", "core", "judge", "running", "views"},
    }
    for name, imported in graph.items():
        if layers := allowed.get(name.split(".")[1]):
            assert {each.split(".")[1] for each in imported} <= layers, name


def test_the_library_imports_no_leaf():
    """In a new process, after a comparison has been made and shown."""
    code = (
        "import sys, compatkit as ck\n"
        "r = ck.compare_many(['np.ones(1)'], ['numpy', 'numpy'])\n"
        "str(r), r._repr_html_(), r[0]._repr_html_(), r[0].to_markdown()\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    parts = {name.split(".")[1] for name in loaded if name.startswith("compatkit.")}
    assert parts <= {"comparison", "results", "core", "judge", "worker", "running", "views"}


def test_only_the_judge_sets_a_verdict():
    sources = {p: p.read_text() for p in ROOT.glob("compatkit/**/*.py") if p.parent.name != "judge"}
    setters = [
        p.name for p, text in sources.items() if re.search(r"\bOutcome\(|\.verdict = [\"']", text)
    ]
    assert not setters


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
