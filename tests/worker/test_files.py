"""No run changes a file of the user's, by any route, and no side sees the other's."""

import bz2
import functools
import http.server
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import nbformat
import numpy as np
import pytest
from private_files import wait_until

import compatkit as ck
from compatkit.cli import main
from compatkit.course import kernel
from compatkit.worker.files import landlock

RIGHT, FAULT = "torch.arange(4.).mean()", "torch.arange(4.).median()"
START = "import os, subprocess, numpy as np, torch\n"
WRITERS = {
    # By file name: code that saves the array `y` at `path`, and reads it back.
    "plain.npy": "np.save(path, y)\nback = np.load(path)",
    "model.pt": "torch.save(torch.tensor(y), path)\nback = torch.load(path).numpy()",
    "model.safetensors": """from safetensors.numpy import load_file, save_file
save_file({'y': y}, path)
back = load_file(path)['y']""",
    "mask.png": """import cv2
assert cv2.imwrite(path, (y[None] * 100).astype('u1'))
back = cv2.imread(path, 0)[0] / 100""",
    "data.h5": """import h5py
with h5py.File(path, 'w') as file:
    file['y'] = y
with h5py.File(path, 'r') as file:
    back = file['y'][()]""",
    "history.pkl": """import pickle
with open(path, 'wb') as file:
    pickle.dump({'y': y}, file)
back = pickle.load(open(path, 'rb'))['y']""",
    "rotated.pt": """os.rename(path, path + '.bak')
torch.save(torch.tensor(y), path)
assert open(path + '.bak').read() == 'mine'
back = torch.load(path).numpy()""",
}
PROGRAMS = {
    "shell.txt": "os.system(f'echo {y[0]} > {path}')",
    "deleted.txt": "subprocess.run(['rm', path])",
}
TORCH_ONLY = {
    "scripted.pt": "torch.jit.save(torch.jit.trace(torch.nn.ReLU(), torch.ones(1)), path)",
    "pretrained": """import transformers
config = transformers.GPT2Config(n_layer=1, n_embd=4, n_head=1, vocab_size=4)
transformers.GPT2Model(config).save_pretrained(path)
transformers.GPT2Model.from_pretrained(path)""",
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """The working directory, with a file of the user's at each path that is written."""
    folder = tmp_path / "project"
    (folder / "pretrained").mkdir(parents=True)
    for name in (*WRITERS, *PROGRAMS, "scripted.pt", "pretrained/model.safetensors"):
        (folder / name).write_text("mine")
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture(params=["Landlock", "no Landlock"])
def is_enforced(request, monkeypatch, require):
    if request.param == "Landlock":
        require(landlock.version(), "this kernel has no Landlock")
    else:
        monkeypatch.setenv("COMPATKIT_LANDLOCK", "0")
    return request.param == "Landlock"


def contents(folder):
    found = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
    return {path: path.is_file() and path.read_bytes() for path in found}


def saving(writer, path, value):
    """A script whose one result is the file."""
    body = f"path, y = {str(path)!r}, {value}.numpy().reshape(1)\n{writer}\nprint('saved', y.shape)"
    return START + "def main():\n    " + body.replace("\n", "\n    ") + "\nmain()"


@pytest.mark.parametrize("name", WRITERS)
def test_what_is_saved_is_compared_and_discarded(name, project, is_enforced):
    before, writer = contents(project), WRITERS[name] + "\nassert np.allclose(back, y)"
    for path in (name, project / name):
        ck.compare(saving(writer, path, RIGHT)).expect("same")
        result = ck.compare(saving(writer, path, FAULT)).expect("value")
        assert [d.path.startswith(name) for d in result.differences] == [True]
    assert contents(project) == before


def test_a_program_is_contained_or_else_doubted(project, is_enforced):
    before = contents(project)
    for name, writer in PROGRAMS.items():
        near = ck.compare(saving(writer, name, RIGHT))
        far = ck.compare(saving(writer + "\nos.system('true')", project / name, FAULT))
        assert (near.verdict, far.verdict) == (
            "same" if is_enforced else "inconclusive",
            "inconclusive",
        )
        assert ("outside the private folder" if is_enforced else "starts a program") in str(far)
    verdict = ck.compare(saving(PROGRAMS["shell.txt"], "shell.txt", FAULT)).verdict
    assert verdict == ("differs" if is_enforced else "inconclusive")
    assert contents(project) == before


@pytest.mark.parametrize(
    "writer",
    [
        "import io\nio.FileIO(path, 'w').write(b'new')",
        "import posix\nposix.remove(path)",
    ],
)
def test_a_write_that_goes_round_pythons_functions_is_refused(writer, project, is_enforced):
    before = contents(project)
    ck.compare(saving(writer, project / "plain.npy", FAULT)).expect("inconclusive")
    assert contents(project) == before


def test_unknown_native_code_is_safe_with_paths_from_the_script(project, is_enforced):
    (project / "run.py").write_text(f"""{START}import ctypes, ctypes.util, pathlib
def main():
    libc = ctypes.CDLL(ctypes.util.find_library('c'))
    assert libc.access(b'pretrained/model.safetensors', 0) == 0
    beside = pathlib.Path(__file__).resolve().with_name('model.pt')
    for path in ('plain.npy', os.path.abspath('data.h5'), beside):
        file, text = libc.creat(os.fsencode(path), 0o600), b'%f' % {FAULT}.item()
        libc.write(file, text, len(text))
    print(os.getcwd(), __file__)
main()""")
    before = contents(project)
    result = ck.compare(project / "run.py").expect("value")
    assert len(result.differences) == 3
    assert result["paddle"].printed.split() == [str(project), str(project / "run.py")]
    assert contents(project) == before


def test_native_code_reads_large_files_in_place_and_cannot_change_them(project, require):
    require(landlock.version(), "this kernel has no Landlock")
    (project / "data").mkdir()
    for number in range(600):
        (project / f"data/{number}").touch()
    with open("large", "wb") as large:
        large.truncate(2**26)
    (project.parent / "above").write_text("up")
    code = f"""{START}
seen = subprocess.check_output('wc -c < large; ls data/ | wc -l; cat ../above', shell=True).split()
open('data/new', 'w').close()
os.remove('data/0'), os.remove('data/1')
int(seen[0]), int(seen[1]), seen[2], len(os.listdir('data')), os.path.islink('large')"""
    assert ck.compare(code).expect("same")["paddle"].value == (2**26, 600, b"up", 599, False)
    ck.compare(START + "os.system('echo > large')\ntorch.ones(1) + 1").expect("inconclusive")
    assert os.path.getsize("large") == 2**26
    os.truncate("large", 2**28 + 1)
    moved = ck.compare(START + "os.rename('large', 'old')\nprint(torch.ones(1) + 1)").expect("same")
    assert moved["torch"].files["old"]["value"] == "large file"
    assert os.path.getsize("large") == 2**28 + 1 and len(os.listdir("data")) == 600


@pytest.mark.parametrize("command", ["compare", "compare --fix", "trace", "audit"])
def test_no_command_changes_a_file(command, project, is_enforced, capsys):
    writers = {**WRITERS, **(PROGRAMS if is_enforced else {})}
    writers |= TORCH_ONLY if command == "audit" else {"scripted.pt": TORCH_ONLY["scripted.pt"]}
    lines = [START, f"y = {FAULT}.numpy().reshape(1)"]
    for at, (name, writer) in enumerate(writers.items()):
        lines += f"path = {str(project / name) if at % 2 else name!r}", writer
    (project / "train.py").write_text("\n".join([*lines, "print('at the end')"]))
    before = contents(project)
    assert main([*command.split(), "--timeout", "120", "train.py"]) in (1, 2)
    assert contents(project) == before
    if command == "audit":
        assert "at the end" in (said := capsys.readouterr().out) and "was discarded" in said


def test_file_functions_act_as_they_do_on_a_real_copy(project, tmp_path, is_enforced):
    code = """import bz2, glob, os, pathlib, shutil, tempfile, tokenize
def attempt(function, *arguments):
    try:
        return bool(function(*arguments))
    except OSError as error:
        return type(error).__name__
def steps():
    here = pathlib.Path.cwd()
    yield attempt(os.rmdir, 'pretrained'), attempt(os.mkdir, 'model.pt'), attempt(open, 'no/a', 'w')
    yield attempt(open, 'model.pt', 'x'), attempt(os.rename, 'absent', 'model.pt')
    yield attempt(os.listdir, 'model.pt')
    open('rotated.pt', 'w').write('through a link')
    yield open('best').read(), os.path.islink('best'), pathlib.Path('best').resolve().name
    os.unlink('best'), open('weights/more', 'w').close()
    yield sorted(os.listdir('pretrained')), os.path.lexists('best'), os.readlink('weights')
    os.remove('weights/more'), os.rename('pretrained', 'kept'), os.mkdir('pretrained')
    yield os.listdir('pretrained'), os.listdir('weights'), os.listdir('kept')
    with tempfile.NamedTemporaryFile('w', dir=here, delete=False) as draft:
        draft.write('new')
    os.replace(draft.name, 'kept/model.safetensors')
    shutil.copytree('kept', 'a/b'), shutil.move('mask.png', 'a'), shutil.rmtree('kept')
    os.unlink('plain.npy', dir_fd=os.open(here, os.O_RDONLY)), os.chdir('a')
    paths = sorted(glob.glob('../**', recursive=True))
    yield {path: os.path.isfile(path) and open(path, 'rb').read() for path in paths}
    yield bz2.open('../log.bz2').read(), tokenize.open('../data.h5').read()
    yield shutil.disk_usage('../pretrained').total > 0
found = repr(list(steps()))
found"""
    (project / "best").symlink_to("rotated.pt")
    (project / "weights").symlink_to("pretrained")
    (project / "log.bz2").write_bytes(bz2.compress(b"old"))
    copy, before = shutil.copytree(project, tmp_path / "copy", symlinks=True), contents(project)
    real = subprocess.check_output([sys.executable, "-c", f"{code}\nprint(found)"], cwd=copy)
    for start in ("", "import safetensors\n"):  # native code has the folder filled first
        assert ck.compare(start + code)["paddle"].value == real.decode().strip()
    assert contents(project) == before


def test_a_native_package_that_paddle_has_loaded_finds_the_users_files(project):
    (project / "numbers.yml").write_text("%YAML:1.0\nn: 3\n")
    code = "import cv2\nf = cv2.FileStorage('numbers.yml', 0)\ntorch.tensor(f.getNode('n').real())"
    assert ck.compare(code).expect("same")["paddle"].value == 3


def test_a_paddle_export_is_private_and_loads_again(project):
    code = f"""net = paddle.nn.Linear(2, 1, paddle.nn.initializer.Constant(1), bias_attr=False)
paddle.jit.save(net, r'{project}/net', [paddle.static.InputSpec([2])])
paddle.jit.load(r'{project}/net')(paddle.ones(2))"""
    before = contents(project)
    assert ck.compare("torch.ones(1) * 2", paddle=code)["paddle"].value.tolist() == [2]
    assert contents(project) == before


def test_save_pretrained_under_compare(project):
    before = contents(project)
    code = saving(TORCH_ONLY["pretrained"], "pretrained", RIGHT)
    seen = ck.compare(code, ["torch", "torch"], timeout=120).expect("same").observations[1]
    assert "pretrained/model.safetensors" in seen.files and contents(project) == before


def test_each_side_has_its_own_temporary_folder_and_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    cases = json.loads((Path(__file__).parents[1] / "cases/files.json").read_text())
    for case in cases * 2:
        assert ck.compare(case["code"]).verdict == "differs", case["id"]
    assert not list(tmp_path.rglob("stats.npy"))
    code = "import tempfile\nfolder = tempfile.mkdtemp()\nnp.save(folder + '/y', {}.numpy())"
    ck.compare(code.format(RIGHT) + "\nprint(folder)").expect("same")
    ck.compare(code.format(FAULT)).expect("value")


def test_a_download_reaches_its_cache_and_the_users_save_does_not(
    tmp_path, monkeypatch, is_enforced
):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    (tmp_path / "served").mkdir()
    np.save(tmp_path / "served/w.npy", np.ones(2))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        code = f"""path = torch.hub.get_dir() + '/w.npy'
torch.hub.download_url_to_file('http://127.0.0.1:{server.server_port}/w.npy', path, progress=False)
np.save(path, np.load(path) * 2)
np.load(path)"""
        assert ck.compare(code, paddle="paddle.ones(2)")["torch"].value.tolist() == [2, 2]
        server.shutdown()
    assert np.load(tmp_path / "torch/hub/w.npy").tolist() == [1, 1]


def test_a_file_function_and_a_half_built_object_are_no_data():
    code = """import collections.abc
from os import listdir
class Config(collections.abc.Mapping):
    def __init__(self): self.data = {}
    def __len__(self): return len(self.data)
    def __iter__(self): return iter(self.data)
    def __getitem__(self, key): return self.data[key]
config = Config()
print(torch.ones(1) * 2)"""
    assert "listdir" not in str(ck.compare(code).expect("same"))


def test_a_run_imports_the_module_that_it_wrote(project):
    (project / "old.py").write_text("N = 1")
    code = """import sys
open('old.py', 'w').write('N = 2'), open('new.py', 'w').write('N = 3')
sys.path.insert(0, '.')
import old, new
torch.ones(1) * old.N * new.N"""
    assert ck.compare(code).expect("same")["paddle"].value.tolist() == [6]


def test_an_audit_keeps_files_only_if_asked_and_imports_afresh(project):
    (project / "train.py").write_text("import torch, net\ntorch.save(net.y, 'model.pt')")
    (project / "net.py").write_text(f"import torch\ny = {RIGHT}")
    assert "discarded: model.pt" in str(ck.audit(project / "train.py").expect("same"))
    assert (project / "model.pt").read_text() == "mine"
    (project / "net.py").write_text(f"import torch\ny = {FAULT}")
    (finding,) = ck.audit(module="train", keep_files=True).findings
    assert finding.labels["file"] == "net.py"
    assert (project / "model.pt").read_bytes().startswith(b"PK")


def test_record_and_check_keep_a_notebooks_files_only_if_asked(project, is_enforced):
    cells = [
        "import os, beside, numpy as np, compatkit as ck\nnp.save('plain.npy', [2])\nos.getcwd()",
        "ck.compare(\"np.load('plain.npy')\", ['numpy', 'numpy'])['numpy'].value.tolist()",
        "list(ck.compare(\"np.save('new.npy', 1)\", ['numpy', 'numpy'])['numpy'].files)",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbformat.write(notebook, "saves.ipynb")
    Path("beside.py").touch()
    assert main(["record", "saves.ipynb"]) == main(["check", "saves.ipynb"]) == 0
    stored = nbformat.read("saves.ipynb", 4).cells
    assert [cell.outputs[0].data["text/plain"] for cell in stored[:2]] == [f"'{project}'", "[2]"]
    assert stored[2].outputs[0].data["text/plain"] == "['new.npy']"
    assert (project / "plain.npy").read_text() == "mine"
    if not is_enforced:  # once is enough, as nothing is enforced when files are kept
        assert main(["check", "--keep-files", "saves.ipynb"]) == 0
        assert np.load("plain.npy").tolist() == [2]


def test_a_notebooks_shell_commands_change_no_file(project, is_enforced):
    cells = [f"!rm {project}/model.pt", f"%%bash --no-raise-error\nrm {project}/data.h5"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    before = contents(project)
    assert len(kernel.run(notebook, project, keep_going=True)) == 2
    assert contents(project) == before


def test_a_spawned_process_and_a_modules_folder_are_private(project, is_enforced):
    (project / "config.py").write_text("import pathlib\nOUT = pathlib.Path(__file__).parent")
    (project / "run.py").write_text(f"""import ctypes, multiprocessing, numpy as np, config
def save(y):
    np.save(r'{project}/plain.npy', y)
    ctypes.CDLL(None).unlink(bytes(config.OUT / 'model.pt'))
if __name__ == '__main__':
    multiprocessing.get_context('spawn').Process(target=save, args=[{FAULT}.numpy()]).start()""")
    before = contents(project)
    result = ck.compare(project / "run.py", timeout=120).expect("value")
    assert [d.path for d in result.differences] == ["plain.npy"]
    assert result["torch"].files["model.pt"]["value"] == "deleted"
    assert contents(project) == before


@pytest.mark.parametrize(
    "step",
    [
        "os.remove('model.pt' if y > 1.2 else 'data.h5')",
        "import threading; threading.Timer(0.2, np.save, ['late', y]).start()",
        "np.save(f'y.{os.getpid()}.npy', y)",
    ],
)
def test_all_that_happens_to_files_is_compared(step):
    ck.compare(saving(step, "", RIGHT)).expect("same")
    ck.compare(saving(step, "", FAULT)).expect("differs")


@pytest.mark.parametrize(
    "step",
    ["os.symlink('model.pt', 'last')", "os.link('model.pt', 'last')", "os.rename('best', 'last')"],
)
def test_a_run_that_makes_or_moves_a_link_is_stopped(step, project):
    (project / "best").symlink_to("model.pt")
    before = contents(project)
    code = saving(f"try:\n    {step}\nexcept OSError:\n    pass", "", RIGHT)
    assert "the link" in str(ck.compare(code).expect("inconclusive"))
    assert contents(project) == before


def test_a_figure_is_compared_by_its_pixels():
    code = saving("import matplotlib.pyplot as plt\nplt.barh([0, 1], [y[0], 2])", "", "VALUE")
    right, faulty = ck.compare_many([code.replace("VALUE", each) for each in (RIGHT, FAULT)])
    right.expect("same")
    assert "figure 1" in str(faulty.expect("inconclusive"))


def test_a_command_that_is_not_found_may_have_missed_a_private_file(project, require):
    require(landlock.version(), "this kernel has no Landlock")
    step = "open(path, 'w').write(f'echo {y}'), os.chmod(path, 0o700), os.system(path)"
    result = ck.compare(saving(f"{step}\nos.remove(path)", project / "tool", FAULT))
    assert "`tool`" in str(result.expect("inconclusive"))


def test_a_program_that_subprocess_spawns_and_that_ends_well_is_no_doubt(project, require):
    require(landlock.version(), "this kernel has no Landlock")
    step = "import subprocess\nsubprocess.run(['/bin/true'], close_fds=False)"
    ck.compare(saving(step, "", RIGHT)).expect("same")


def test_a_refused_command_is_a_doubt_on_one_side_and_before_an_error(project, is_enforced):
    before = contents(project)
    command = f"import os\nos.system('echo 1 > {project}/shell.txt')\n"
    codes = ["torch.ones(1) + 1", command + "torch.ones(2) + torch.ones(3)"]
    for result in ck.compare_many(codes, paddle=[command + "paddle.ones(1) + 1", None]):
        assert ("`echo`" if is_enforced else "starts a program") in str(result)
        result.expect("inconclusive")
    assert contents(project) == before


@pytest.mark.parametrize(
    "start",
    [
        "os.waitpid(os.posix_spawn('/bin/sh', ARGUMENTS, os.environ), 0)",
        "os.waitpid(os.posix_spawnp('sh', ARGUMENTS, os.environ), 0)",
        "os.spawnv(os.P_WAIT, '/bin/sh', ARGUMENTS)",
        "os.spawnvpe(os.P_WAIT, 'sh', ARGUMENTS, os.environ)",
    ],
)
def test_a_program_is_watched_however_it_is_started(start, project, is_enforced):
    before = contents(project)
    command = f"f'exec 2>&-; echo {{{FAULT}.item()}} > {project}/shell.txt'"
    step = start.replace("ARGUMENTS", f"['sh', '-c', {command}]")
    result = ck.compare(f"import os\n{step}\ntorch.ones(1) + 1").expect("inconclusive")
    assert ("`sh`" if is_enforced else "starts a program") in str(result)
    assert contents(project) == before


@pytest.mark.parametrize(
    ("method", "step"),
    [
        ("spawn", "io.FileIO(path, 'w').write(y)"),
        ("fork", "io.FileIO(path, 'w').write(y)"),
        ("fork", "os.system(f'echo {y[0]} > {path}')"),
    ],
)
def test_a_write_that_is_refused_to_a_child_is_a_doubt(method, step, project, is_enforced):
    (project / "run.py").write_text(f"""import io, multiprocessing, os, numpy as np
def save(path, y):
    {step}
def main():
    arguments = r'{project}/plain.npy', np.ones(1)
    multiprocessing.get_context('{method}').Process(target=save, args=arguments).start()
    print(np.ones(1))
if __name__ == '__main__':
    main()""")
    before = contents(project)
    result = ck.compare(project / "run.py", ["numpy", "numpy"]).expect("inconclusive")
    assert ("outside the private folder" if is_enforced else "kept private") in str(result)
    assert contents(project) == before


def test_all_that_native_code_prints_is_compared():
    step = "os.write(1, b'%f' % y[0]), os.write(1, b'x' * 3_000_000)"
    right, faulty = ck.compare_many([saving(step, "", each) for each in (RIGHT, FAULT)])
    right.expect("same")
    assert "checksum" in str(faulty.expect("inconclusive"))


def test_a_closed_file_in_a_variable_holds_no_data():
    code = """import h5py, shelve, sqlite3
y = torch.ones(2) * 2
np.savez('y.npz', y=y.numpy())
with h5py.File('y.h5', 'w') as a, np.load('y.npz') as b, sqlite3.connect(':memory:') as c:
    data = a.create_dataset('y', data=b['y'])"""
    ck.compare(code).expect("same")


def test_a_copy_keeps_the_time_at_which_its_file_was_made():
    code = (
        "import os, safetensors, cv2\nos.path.getctime('model.pt'), os.path.getctime('pretrained')"
    )
    assert ck.compare(code)["torch"].value == tuple(
        map(os.path.getctime, ["model.pt", "pretrained"])
    )


def test_an_audited_program_that_crashes_leaves_its_caller_alive():
    found = ck.audit("import os\ntorch.ones(1)\nos.abort()").expect("inconclusive")
    assert "aborted" in str(found)


@pytest.mark.parametrize("command", ["compare -t numpy,numpy", "audit"])
def test_a_killed_command_leaves_no_private_copy(command, tmp_path):
    (temporary := tmp_path / "temp").mkdir()
    Path("slow.py").write_text("import time\nopen('model.pt', 'a').write('!')\ntime.sleep(99)")
    env = {**os.environ, "TMPDIR": str(temporary)}
    words = [sys.executable, "-m", "compatkit", *command.split(), "--timeout", "99", "slow.py"]
    with subprocess.Popen(words, env=env, start_new_session=True) as process:
        wait_until(lambda: list(temporary.rglob("model.pt")))
        os.killpg(process.pid, signal.SIGKILL)
    wait_until(lambda: not list(temporary.glob("ck-private-*")))
    assert Path("model.pt").read_text() == "mine"
