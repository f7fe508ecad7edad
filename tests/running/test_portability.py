"""What differs between operating systems. It needs NumPy, but neither framework."""

import os

import pytest

import compatkit as ck
from compatkit.core.journal import Journal

NUMPY = ["numpy", "numpy"]


def test_a_journal_has_one_writer_and_any_number_of_readers(tmp_path):
    path = tmp_path / "results.jsonl"
    first = Journal(path, {})
    first.add([], "batch")
    with pytest.raises(ck.UsageError, match="another run is writing"):
        Journal(path, {})
    assert not ck.load(path)
    first.finish()
    first.finish()
    assert Journal(path, {}).done == ["batch"]


def test_local_processes_can_import_numpy():
    results = ck.compare_many(["np.ones(1)", "np.ones(2)"], NUMPY, jobs=2)
    assert [each.verdict for each in results] == ["same", "same"]


def test_a_run_sees_its_own_files_and_leaves_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = (
        "import os, shutil\n"
        "os.makedirs('a/b')\n"
        "for name in ('a/b/c', os.devnull):\n"
        "    with open(name, 'w') as file:\n"
        "        file.write('1')\n"
        "shutil.copy2('a/b/c', 'd')\n"
        "os.path.isdir('a/b'), os.path.isfile('d'), os.path.exists('a/b/c')"
    )
    assert ck.assert_same(code, NUMPY).observations[0].value == (True, True, True)
    assert not os.listdir()


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("import faulthandler\nfaulthandler._read_null()", "crashed (invalid memory access)"),
        ("while True:\n    pass", "did not finish"),
    ],
)
def test_a_death_is_reported_and_the_next_run_works(code, words):
    assert words in str(ck.compare(code, NUMPY, timeout=2))
    ck.assert_same("np.ones(1)", NUMPY)
