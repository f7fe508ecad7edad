"""Everything that code gives counts: what it prints, keeps, draws and saves."""

import os
import subprocess
import sys

import pytest

import compatkit as ck
from compatkit.cli import main

FAULT, RIGHT = "torch.arange(6.)[2:].narrow(0, 1, 2)", "torch.arange(6.)[3:5]"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def in_main(lines):
    return "\n    ".join(["def main():", "y = VALUE", *lines.split("\n")]) + "\nmain()"


def both_ways(code, wrong="differs"):
    right, faulty = ck.compare_many([code.replace("VALUE", each) for each in (RIGHT, FAULT)])
    right.expect("same")
    faulty.expect(wrong)


@pytest.mark.parametrize(
    "lines",
    [
        "print('y is %s of %s on %s' % (y, y.shape, y.device), y.dtype)",
        "print('{} and {:.2f}'.format([y, {'a': y}], y.sum()))",
        "import sys; sys.stderr.write(repr(y) + str(y))",
        "import sys; sys.stdout.buffer.write(b'%d' % int(y.sum()))",
        "import logging; logging.basicConfig(level=10, format='%(asctime)s %(message)s')\n"
        "logging.info('y: %s', y)",
        "import pprint; pprint.pprint({'y': y, 'long': (y / 7).tolist() * 20})",
        "display(y)",
        "print(torch.nn.Linear(2, 2), f'{torch.nn.ReLU()} {torch.__version__}', y)",
        "print(torch.cat([torch.zeros(2000), y, torch.zeros(2000)]))",
        "import time; t = time.time(); time.sleep(0.01); print(f'{time.time() - t:.5f}s', y)",
        "import json; json.dump({'y': y.tolist()}, open('out.json', 'w'))",
        "import pathlib; p = pathlib.Path('a/b'); p.mkdir(parents=True)\n"
        "(p / 'y').write_text(f'{y}')",
        "np.savez('out', y=y.numpy())",
        "torch.save({'y': y, 'net': torch.nn.Linear(2, 3).state_dict()}, 'model.pt')",
    ],
)
def test_output_is_compared_however_it_is_made(lines):
    both_ways(in_main(lines))


def test_a_printed_layer_is_said_not_to_be_compared():
    with_layer, without = ck.compare_many(["print(torch.nn.Linear(2, 2), 1)", "print(1)"])
    assert "layer's text is not compared" in str(with_layer.expect("same"))
    assert "not compared" not in str(without)


@pytest.mark.parametrize(
    "code",
    [
        in_main("plt.plot(y.numpy()); plt.show()"),
        "x = torch.zeros(1)\nfig, ax = plt.subplots()\nax.plot((x + VALUE).numpy())\nplt.close()",
    ],
)
def test_figures_agree_by_their_pixels_or_are_a_doubt(code):
    both_ways(f"import matplotlib.pyplot as plt\n{code}", wrong="inconclusive")


def test_the_users_own_words_differ_and_a_frameworks_are_a_doubt():
    both_ways("y = VALUE + 0\nz = y.sum()\nprint('PASS' if z == 7 else 'FAIL')")
    caught = "try:\n    torch.ones(2).reshape(3)\nexcept Exception:\n"
    ck.compare(caught + "    import traceback; traceback.print_exc()\n1").expect("inconclusive")


def test_output_counts_though_both_then_raise():
    both_ways("print(VALUE)\ntorch.ones(2).reshape(3)")


@pytest.mark.parametrize(
    "code",
    [
        "class Stats: pass\nStats.last = VALUE\nn = torch.ones(1) * 2",
        "def keep(v):\n    return lambda: v\nf = keep(VALUE)",
        "import functools\nf = functools.partial(max, VALUE)",
        "import decimal\nd = decimal.Decimal(VALUE.sum().item())",
        "class Log(list): pass\nlog = Log()\nlog.best = VALUE",
        "class M(torch.nn.Module):\n    def forward(s): s.seen = VALUE.tolist()\nm = M()\nm()",
        "import io\ns = io.StringIO()\nprint(VALUE, file=s)",
        "try:\n    VALUE\nfinally:\n    pass",
    ],
)
def test_data_is_seen_in_any_object(code):
    both_ways(code)


@pytest.mark.parametrize(
    "code",
    [
        "x = torch.arange(6.).reshape(2, 3)\n" + in_main("y + x.T"),
        "x = torch.ones(2)\nx2 = x * 2\n" + in_main("print('done')") + "\nprint('bye')",
        "x = torch.ones(2)\nfor n in range(2):\n    VALUE",
        "x = torch.ones(2)\n_y = VALUE",
        "N = 6\nname = 'run'",
    ],
)
def test_inputs_and_constants_alone_earn_nothing(code):
    ck.compare(code.replace("VALUE", FAULT)).expect("inconclusive")


def test_a_check_at_the_end_takes_nothing_away():
    ck.compare("x = torch.ones(2)\ny = x * 2\nassert y.sum() == 4").expect()


def test_neither_side_changes_the_users_files_or_sees_the_others(tmp_path):
    (tmp_path / "old").mkdir()
    before = {"model.pt": b"mine", "log.txt": b"1\n", "old/a.txt": b"a", "b.txt": b"b"}
    for name, data in before.items():
        (tmp_path / name).write_bytes(data)
    code = f"""
import glob, os, shutil, sqlite3
torch.save({RIGHT}, os.path.join(os.path.dirname(__file__), 'model.pt'))
with open('log.txt', 'a') as log:
    log.write('2\\n')
shutil.rmtree('old')
os.makedirs('new/deep')
shutil.copy('b.txt', 'new/deep/c.txt')
os.replace('b.txt', 'new/d.txt')
sqlite3.connect('runs.db').execute('create table t (a)')
os.remove('runs.db')
torch.load('model.pt'), open('log.txt').read(), sorted(glob.glob('**', recursive=True))
"""
    for seen in ck.compare(code).expect().observations:
        saved, log, names = seen.value
        assert saved.tolist() == [3, 4] and log == "1\n2\n"
        assert names == ["log.txt", "model.pt", "new", "new/d.txt", "new/deep", "new/deep/c.txt"]
    found = {p.relative_to(tmp_path).as_posix(): p for p in tmp_path.rglob("*") if p.is_file()}
    assert {name: path.read_bytes() for name, path in found.items()} == before


@pytest.mark.parametrize(("value", "code"), [(RIGHT, 0), (FAULT, 1)])
def test_a_script_in_a_project(tmp_path, value, code):
    files = {
        "net/__init__.py": "",
        "net/ops.py": f"import torch\ndef window():\n    return {value}",
        "statistics.py": "def scale(): return 3",
        "scale.txt": "2",
        "run.py": """import argparse, pathlib, statistics, sys
from net.ops import window
def main():
    argparse.ArgumentParser().parse_args()
    factor = int(pathlib.Path(__file__).with_name('scale.txt').read_text())
    print(window() * factor * statistics.scale())
    return 0
if __name__ == '__main__':
    sys.exit(main())""",
    }
    (tmp_path / "project/net").mkdir(parents=True)
    for name, text in files.items():
        (tmp_path / "project" / name).write_text(text)
    assert main(["compare", "project/run.py"]) == main(["trace", "project/run.py"]) == code


def test_an_exit_code_counts():
    both_ways("import sys\ny = VALUE + 0\nz = y.sum()\nsys.exit(int(z != 7))")
    ck.compare("import sys\nsys.exit(2)").expect("inconclusive")


def test_a_deleted_working_directory_is_named(tmp_path):
    os.rmdir(tmp_path)
    with pytest.raises(ck.UsageError, match="working directory has been deleted"):
        ck.compare("1")


@pytest.mark.parametrize(
    "code",
    [
        "import csv\nw = csv.writer(open('log.csv', 'w'))\nw.writerow(VALUE.tolist())\n1",
        "x = torch.ones(1)\ny = VALUE + x\nwith open('s.txt', 'w') as f:\n    f.write('done')",
        "x = torch.ones(1)\ny = VALUE + x\nlen('abc')",
        "m = torch.nn.Linear(2, 2)\ny = m(VALUE)\nm.eval()",
        "import warnings\nwarnings.warn(f'loss {VALUE.sum().item()}')\ntorch.ones(1)",
        "from tqdm import tqdm\ns = 0\nfor i in tqdm(range(3)):\n    s = s + VALUE\ns",
        "import os\nos.mkdir('out'); os.chdir('out')\nnp.save('y', VALUE.numpy())\n"
        "np.load('../out/y.npy')",
    ],
)
def test_nothing_hides_behind_the_end_of_a_script(code, tmp_path):
    both_ways(code)
    assert not list(tmp_path.iterdir())


def test_making_a_link_is_a_doubt(tmp_path):
    code = f"import os\nnp.save('y', {RIGHT}.numpy())\nos.symlink('y.npy', 'last')\nnp.load('last')"
    assert "makes the link" in str(ck.compare(code).expect("inconclusive"))
    assert not list(tmp_path.iterdir())


def test_files_above_the_working_directory_are_private_too(tmp_path):
    (tmp_path / "work").mkdir(), (tmp_path / "temp").mkdir()
    code = (
        f"import compatkit as ck; ck.compare('np.save(\"../y\", {FAULT}.numpy())').expect('value')"
    )
    env = {**os.environ, "TMPDIR": str(tmp_path / "temp")}
    subprocess.run([sys.executable, "-c", code], cwd="work", env=env, check=True)
    left = [path.name for path in tmp_path.rglob("*") if "torchinductor" not in path.name]
    assert sorted(left) == ["temp", "work"]


def test_a_port_may_have_its_own_banner_and_checkpoint():
    code = "m = torch.nn.Linear(2, 2)\n{}print(m(torch.ones(2)))\ntorch.save(m.state_dict(), {!r})"
    ck.compare(
        code.format("", "m.pt"), paddle=code.format("print('port')\n", "m.pdparams")
    ).expect()


def test_a_printed_device_is_no_difference():
    code = "x = torch.ones(2) * 2\nprint('Using', torch.device('cpu'), x.device)\nx"
    ck.compare(code).expect("same")


def test_an_import_that_fails_in_paddle_alone_gives_its_cause(tmp_path):
    (tmp_path / "lazy.py").write_text(
        "try:\n    import torch._dynamo\n"
        "except Exception as error:\n    raise ImportError('no model') from error"
    )
    assert "_dynamo" in str(ck.compare("import lazy\ntorch.ones(1) + 1").expect("missing"))
