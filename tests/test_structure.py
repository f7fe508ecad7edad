"""Holds the code to docs/development/architecture.md: its imports, and where each job is done."""

import ast
import graphlib
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FEATURES = {
    "atlas", "auditing", "course", "cpp", "explore", "fix", "models", "project", "teaching",
    "trace",
}  # fmt: skip
MAY_IMPORT = {
    "core": set(),
    "worker": {"core"},
    "judge": {"core"},
    "preparing": {"core", "worker"},
    "views": {"core", "worker", "judge", "preparing"},
    "running": {"core", "worker", "judge", "preparing", "views"},
    "calls": {"core", "worker", "preparing", "views"},
}


def name_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


PATHS = {name_of(path): path for path in sorted(ROOT.glob("compatkit/**/*.py"))}
TREES = {name: ast.parse(path.read_bytes()) for name, path in PATHS.items()}


def part_of(module):
    """The folder under `compatkit` that holds the module, or the module itself at the top."""
    return [*module.split("."), "__init__"][1]


def imports_of(module):
    """The kit's modules that this one imports anywhere, in a function or for types too."""
    package = module if PATHS[module].stem == "__init__" else module.rpartition(".")[0]
    found = set()
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            members = (f"{source}.{alias.name}" for alias in node.names)
            found |= {member if member in PATHS else source for member in members}
    return found & PATHS.keys() - {module, "compatkit"}


IMPORTS = {module: imports_of(module) for module in PATHS}


def test_no_two_folders_import_each_other():
    graph = {}
    for module, imported in IMPORTS.items():
        graph.setdefault(part_of(module), set()).update(
            set(map(part_of, imported)) - {part_of(module)}
        )
    assert {"core", "judge"} <= graph["running"]
    graphlib.TopologicalSorter(graph).prepare()  # raises CycleError, which names the cycle


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_the_library_imports_only_what_lies_below(folder):
    allowed = {folder, *MAY_IMPORT[folder]}
    assert not [
        f"{module} imports {other}"
        for module, imported in IMPORTS.items()
        for other in imported
        if part_of(module) == folder and part_of(other) not in allowed
    ]


def test_a_probe_imports_only_what_a_worker_has():
    """Another interpreter has the standard library, NumPy and its framework, and no more."""
    waiting = [m for m in PATHS if part_of(m) == "worker" or "probes" in m.split(".")]
    reached = set()
    while waiting:
        if (module := waiting.pop()) not in reached:
            reached.add(module)
            waiting += IMPORTS[module]
    assert "compatkit.core.wire" in reached
    outside = {m for m in reached if "probes" not in m.split(".")}
    assert {part_of(module) for module in outside} == {"core", "worker"}


def test_a_compare_loads_no_feature_and_no_framework():
    script = (
        "import sys, compatkit\n"
        "assert compatkit.compare('torch.ones(2)')._repr_html_()\n"
        "print(*sys.modules)"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    loaded = set(ran.stdout.split())
    assert not {"torch", "paddle", "pandas", "matplotlib", "ipywidgets"} & loaded
    parts = {part_of(module) for module in loaded & PATHS.keys()}
    assert "judge" in parts and not parts & FEATURES


def modules_that_call(names):
    """The modules that call a class or function which they import from the kit by these names."""
    found = set()
    for module, tree in TREES.items():
        nodes = list(ast.walk(tree))
        imports = [n for n in nodes if isinstance(n, ast.ImportFrom) and n.level]
        local = {a.asname or a.name for n in imports for a in n.names if a.name in names}
        if any(isinstance(n, ast.Call) and ast.unparse(n.func) in local for n in nodes):
            found.add(module)
    return found


def test_only_the_judge_makes_outcomes_and_findings():
    makers = modules_that_call({"Outcome", "Difference", "Doubt"})
    makers |= {module for module, each in IMPORTS.items() if "compatkit.judge.findings" in each}
    # `core` rebuilds stored ones, and `views.reasons` gives each its sentence.
    others = {module for module in makers if part_of(module) not in ("judge", "core")}
    assert makers - others and others <= {"compatkit.views.reasons"}


@pytest.mark.parametrize("method", ["_repr_html_", "expect"])
def test_every_report_is_painted_and_checked_by_one_class(method):
    homes = [
        module
        for module, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef) and node.name == method
    ]
    assert homes == ["compatkit.views.report"]


def test_every_module_and_public_class_has_a_docstring():
    lacking = [module for module, tree in TREES.items() if not ast.get_docstring(tree)]
    lacking += [
        f"{module}.{node.name}"
        for module, tree in TREES.items()
        if not module.startswith("compatkit.knowledge.topics.")  # their text is copied into ports
        for node in tree.body
        if isinstance(node, ast.ClassDef) and node.name[0] != "_" and not ast.get_docstring(node)
    ]
    assert not lacking


def test_the_tests_mirror_the_source():
    tested = {path.parent.name for path in ROOT.glob("tests/*/test_*.py")}
    assert tested == {path.parent.name for path in ROOT.glob("compatkit/*/__init__.py")}


def test_the_architecture_page_names_every_folder_and_only_files_that_exist():
    quoted = (ROOT / "docs/development/architecture.md").read_text().split("`")[1::2]
    paths = [word for word in quoted if word.endswith((".py", "/")) and "<" not in word]
    assert not [
        p for p in paths if not (ROOT / "compatkit" / p).exists() and not (ROOT / p).exists()
    ]
    assert {f"{path.parent.name}/" for path in ROOT.glob("compatkit/*/__init__.py")} <= set(paths)


def test_the_protection_of_files_loads_before_numpy():
    """NumPy keeps the `open` that it finds as it is imported."""
    script = "import sys, compatkit.worker.files; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
