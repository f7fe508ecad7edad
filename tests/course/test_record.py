"""`record` and `check`: what is recorded passes, what is wrong fails, and nothing is lost."""

import os
import re
import shutil
import subprocess
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from compatkit.cli import main

SETUP = """import os, time, uuid
from IPython.display import HTML, clear_output, display
import compatkit as ck
fast = ['numpy', 'numpy']"""
STEADY = {
    "setup": SETUP,
    "semicolon": "1 + 1;",
    "value": "6 * 7",
    "history": "_, Out[3], len(In)",
    "cleared": "print('wait')\nclear_output(wait=True)\nprint('done')",
    "updated": "handle = display('old', display_id=True)",
    "updates": "handle.update('new')",
    "order": "print('one')\ndisplay(2)\nprint('three')",
    "progress": "for n in range(3):\n    print(n, end='\\r', flush=True)\nprint('end')",
    "native": "os.write(1, b'from below\\n')\ntime.sleep(0.5)",
    "address": "object()",
    "raises": "# NBVAL_RAISES_EXCEPTION\n{}['key']",
    "empty": "",
    "html": "HTML('<b>bold</b>')",
    "picture": "import PIL.Image\nPIL.Image.new('L', (2, 2))",
    "compare": "ck.compare('np.ones(2)', fast)",
    "widget": "ck.sweep('np.ones(n)', fast, n=[1, 2])",
}
VARYING = {
    "random": "uuid.uuid4()",
    "verdict": "ck.compare(f'np.full(1, {uuid.uuid4().int % 10**9})', fast)",
}
SKIPPED = {"skipped": "# NBVAL_SKIP\n1 / 0"}
CELLS = STEADY | VARYING | SKIPPED


def write(path, *sources):
    cells = [new_code_cell(each) if isinstance(each, str) else each for each in sources]
    nbformat.write(new_notebook(cells=cells), path)
    return path


def check(*arguments):
    command = [sys.executable, "-m", "compatkit", "check", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def failures(done):
    numbers = re.findall(r"(?m)^FAILED .*::Cell (\d+)", done.stdout)
    assert done.returncode == bool(numbers), done.stdout
    return list(map(int, numbers))


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    path = write(tmp_path_factory.mktemp("recorded") / "all.ipynb", *CELLS.values())
    assert main(["record", str(path)]) == 0
    return path


def named(notebook):
    return dict(zip(CELLS, notebook.cells))


def test_what_was_just_recorded_passes_and_only_cells_that_varied_are_exempt(recorded):
    done = check(recorded)
    assert not failures(done)
    listed = re.findall(r"(?m)::Cell (\d+): (?:only verdicts compared|not run)", done.stdout)
    assert {list(CELLS)[int(each)] for each in listed} == {*VARYING, *SKIPPED}
    cells = named(nbformat.read(recorded, 4))
    for name, cell in cells.items():
        is_tagged = "output-varies" in cell.metadata.get("tags", ())
        assert is_tagged == ("varied between two runs" in str(cell.outputs)) == (name in VARYING)
    assert not cells["semicolon"].outputs
    assert [each.get("text") for each in cells["order"].outputs] == ["one\n", None, "three\n"]


def test_a_wrong_output_fails_in_whichever_form(recorded, tmp_path):
    notebook = nbformat.read(recorded, 4)
    cells = named(notebook)
    edits = {
        "value": ("text/plain", "42", "43"),
        "updated": ("text/plain", "new", "old"),
        "address": ("text/plain", "object", "Layer"),
        "html": ("text/html", "bold", "wrong"),
        "compare": ("text/html", "agree", "differ"),
        "widget": ("text/html", "2 same", "2 differ"),
        "verdict": ("text/plain", "= same", "≠ differs"),
    }
    for name, (form, old, new) in edits.items():
        data = next(each.data for each in cells[name].outputs if old in each.data.get(form, ""))
        data[form] = data[form].replace(old, new)
    cells["raises"].outputs[0].ename = "TypeError"
    del cells["picture"].outputs[0].data["image/png"]
    nbformat.write(notebook, tmp_path / "spoilt.ipynb")
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --nbval-lax")
    failed = {list(CELLS)[at] for at in failures(check(tmp_path))}
    assert failed == {*edits, "raises", "picture"}


def test_a_magics_error_a_hang_and_a_dead_kernel_fail(tmp_path):
    def ignored(source):
        return new_code_cell(source, execution_count=1, metadata={"tags": ["nbval-ignore-output"]})

    hang = "import time\ntry:\n    time.sleep(600)\nexcept KeyboardInterrupt:\n    pass"
    write(tmp_path / "a.ipynb", *map(ignored, ["%%compare\n1", hang, "1"]))
    write(tmp_path / "b.ipynb", *map(ignored, ["import os\nos._exit(0)", "1"]))
    command = [sys.executable, "-m", "pytest", "-p", "compatkit.nbcheck", "--nbval-cell-timeout=3"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert failures(done) == [0, 1, 2, 0, 1]
    assert main(["record", str(tmp_path / "b.ipynb")]) == 2


def test_a_gpu_cell_is_compared_unless_there_is_a_gpu(tmp_path):
    path = write(
        tmp_path / "a.ipynb", new_code_cell("1", execution_count=1, metadata={"tags": ["uses-gpu"]})
    )
    assert failures(check(path)) == ([] if shutil.which("nvidia-smi") else [0])


def test_a_cell_that_became_steady_is_compared_again(tmp_path, capsys):
    path = write(tmp_path / "a.ipynb", "import uuid\nuuid.uuid4()")
    assert main(["record", str(path)]) == 0
    assert "only the verdicts: In[1]" in capsys.readouterr().out
    path.write_text(path.read_text().replace("uuid.uuid4()", "4"))
    assert main(["record", str(path)]) == 0 and "varie" not in path.read_text()


def test_a_notebook_without_code_passes(tmp_path):
    assert not failures(check(write(tmp_path / "a.ipynb", new_markdown_cell("Prose"))))


SENTENCE = "*The stored outputs come from torch 1.0 and paddlepaddle 2.0.*"


@pytest.mark.parametrize(
    "footer",
    [
        new_markdown_cell(f"My notes\n\n---\n{SENTENCE} And more."),
        new_markdown_cell("---\n*The stored outputs come from my laptop.*"),
        new_code_cell("'My code'"),
    ],
    ids=["added to", "rewritten", "made code"],
)
def test_what_was_typed_into_the_footer_stays(footer, tmp_path):
    footer.id = "recorded-with"
    path = write(tmp_path / "a.ipynb", footer, new_markdown_cell("Below it"))
    assert main(["record", str(path)]) == 0
    once, (first, second, *_) = path.read_text(), nbformat.read(path, 4).cells
    assert re.sub(r"\d[\w.]*\d", "", first.source) == re.sub(r"\d\.\d", "", footer.source)
    assert second.source == "Below it" and once.count("come from torch") == 1
    assert SENTENCE not in once
    assert main(["record", str(path)]) == 0 and path.read_text() == once


def test_what_was_entered_in_a_widget_passes_and_is_backed_up(recorded, tmp_path, capsys):
    cells = named(nbformat.read(recorded, 4))
    widget = cells["widget"].outputs[-1]
    widget.metadata.clear()  # as JupyterLab saves one that it ran
    widget.data["text/html"] += "<pre>typed here</pre>"
    path = write(tmp_path / "a.ipynb", cells["setup"], cells["widget"])
    before = path.read_text()
    assert not failures(check(path))
    assert main(["record", str(path)]) == 0 and "a.ipynb.1.bak" in capsys.readouterr().out
    assert (tmp_path / "a.ipynb.1.bak").read_text() == before != path.read_text()


def test_an_edit_that_is_saved_while_the_notebook_runs_stays(tmp_path, monkeypatch, capsys):
    from compatkit.course import kernel

    def run_while_editing(*arguments, run=kernel.run, **options):
        write(path, new_markdown_cell("Saved meanwhile"))
        return run(*arguments, **options)

    path = write(tmp_path / "a.ipynb", "pass")
    monkeypatch.setattr(kernel, "run", run_while_editing)
    assert main(["record", str(path)]) == 2 and "changed while" in capsys.readouterr().err
    assert "Saved meanwhile" in path.read_text()


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_write_that_fails_leaves_the_notebook_whole_and_a_link_stays_a_link(tmp_path):
    real = write(tmp_path / "real.ipynb", "print('x' * 3_000_000)")
    real.chmod(0o640)
    (link := tmp_path / "link.ipynb").symlink_to(real)
    before = real.read_text()
    command = ["sh", "-c", 'ulimit -f 2000; exec "$@"', "-", sys.executable, "-m", "compatkit"]
    done = subprocess.run([*command, "record", link], capture_output=True, text=True)
    assert "too large" in done.stderr and real.read_text() == before
    assert main(["record", str(link)]) == 0 and real.read_text() != before
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    assert {*tmp_path.iterdir()} == {real, link}


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("os.mkdir('made')", "when run a second time"),
        ("print('same:' if os.path.exists('f') else 'differs:', open('f', 'w').close())", "gave"),
    ],
)
def test_what_could_not_pass_is_not_recorded(source, words, tmp_path, capsys):
    path = write(tmp_path / "a.ipynb", f"import os\n{source}")
    before = path.read_text()
    assert main(["record", "--keep-files", str(path)]) == 2 and words in capsys.readouterr().err
    assert path.read_text() == before
