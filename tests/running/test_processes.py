"""Whatever a snippet does to its process, it gets a verdict, and the next call works."""

import contextlib
import logging
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from private_files import private_copies, wait_until

import compatkit as ck
from compatkit.core.observation import Observation
from compatkit.judge.diff import judge_without_reruns
from compatkit.preparing.make import make_case
from compatkit.running.pool import source
from compatkit.running.runner import run, run_many, run_warm
from compatkit.running.workers import Worker, ending

FAULT = "torch.arange(6)[2:].narrow(0, 0, 2)"


@pytest.mark.parametrize(
    ("code", "one_side", "words"),
    [
        ("import os\nos.abort()", "crash", "crashed (aborted)"),
        ("import ctypes\nctypes.string_at(0)", "crash", "crashed (invalid memory access)"),
        ("import os\nos._exit(3)", "crash", "exit code 3"),
        ("while True:\n    pass", "hang", "did not finish"),
        ("while True:\n    print('x' * 999)", "hang", "did not finish"),
        ("import os\nwhile True:\n    os.write(1, b'x' * 999)", "hang", "did not finish"),
        ("import sys\nsys.exit(0)", "inconclusive", "does not end in a value"),
        ("input()", "inconclusive", "EOFError"),
        ("torch.ones(10**11)", "inconclusive", "out of memory"),
        ("torch.ones(10**8)", "inconclusive", "over the limit of 256 MiB"),
    ],
)
def test_misbehaviour(code, one_side, words):
    timeout = 0.5 if one_side == "hang" else 20
    assert words in str(ck.compare("torch.ones(1)", paddle=code, timeout=timeout).expect(one_side))
    ck.compare(code, timeout=timeout).expect("inconclusive")
    ck.compare(FAULT).expect("value")


def test_a_fault_reads_the_same_on_windows():
    assert ending(0xC0000005) == ending(-signal.SIGSEGV)
    assert ending(0xC0000409) == ending(-signal.SIGABRT)


def test_printing_is_kept_within_bounds():
    result = ck.compare("import sys\nprint('é' * 10**6)\nsys.stdout.flush()\n1").expect()
    assert result["paddle"].printed.startswith("éé") and len(result["paddle"].printed) < 20_000


PROBE = (
    "x = torch.ones(2, requires_grad=True) * 2\n"
    "x.dtype, x.requires_grad, x.sum(), torch.randn(1), hasattr(torch, 'z'), str(np.ones(1) / 3), "
    "repr(x / 3), __import__('os').getenv('Z'), __import__('logging').root.level"
)


LEAKS = [
    "torch.set_default_dtype(torch.float64)",
    "torch.set_grad_enabled(False)",
    "torch.no_grad().__enter__()",
    "getattr(torch, 'enable_static', int)()",
    "torch.manual_seed(5)",
    "torch.z = 1",
    "setattr(torch.Tensor, 'sum', lambda self: 0)",
    "vars(torch)['z'] = 1",
    "def f():\n    torch.z = 1\nf()",
    "np.set_printoptions(precision=1)",
    "import os\nos.environ['Z'] = '1'",
    "import logging\nlogging.basicConfig(level=10)",
    "torch.set_printoptions(precision=1)",
    "torch.tensor([1, 2, 3]).repeat_interleave(9, output_size=5)",
]


@pytest.mark.parametrize("leak", LEAKS)
def test_nothing_leaks_into_a_later_case(leak):
    clean = ck.compare(PROBE).to_dict()
    assert ck.compare_many(["1", leak, PROBE, "2"])[2].to_dict() == clean
    assert ck.compare(PROBE).to_dict() == clean
    run_warm(make_case(leak))
    assert ck.Comparison.of(run_warm(make_case(PROBE))).to_dict() == clean


LOGGED = "import logging\nlogging.getLogger('t').warning('%d', torch.ones(2).sum())\n1"
NAMED = "# --- paddle\npaddle.nn.Linear(1, 1, paddle.ParamAttr(name='w')).weight.shape"
AFTER = [
    ("import logging\nlogging.getLogger('t').disabled = True", LOGGED),
    ("import sys\nsys.modules['einops'] = sys", "__import__('einops').__name__"),
    (
        "torch.distributions.Distribution.set_default_validate_args(False)",
        "torch.distributions.Normal(torch.zeros(1), -torch.ones(1)).mean",
    ),
    (
        "torch.utils.data.TensorDataset.__len__ = lambda self: 1",
        "len(torch.utils.data.TensorDataset(torch.ones(3)))",
    ),
    (
        "torch.nn.LeakyReLU.__init__.__defaults__ = (0.5, False)",
        "torch.nn.LeakyReLU()(-torch.ones(2))",
    ),
    (
        "torch.autograd.graph.saved_tensors_hooks(lambda x: x * 0, lambda x: x).__enter__()",
        "x = torch.ones(2, requires_grad=True)\n(x * x).sum().backward()\nx.grad",
    ),
    (f"[1, 1]\n{NAMED}", f"[1, 1]\n{NAMED}"),
]


@pytest.mark.parametrize(("first", "second"), AFTER)
def test_no_setting_of_a_library_leaks_either(first, second):
    assert ck.compare_many([first, second])[1].to_dict() == ck.compare(second).to_dict()


def silence():
    logging.getLogger("t").disabled = True


def test_nor_does_what_a_function_or_a_module_of_the_users_sets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "quiet.py").write_text(AFTER[0][0])
    cases = [make_case("f()", inputs={"f": silence}), make_case("import quiet")]
    for case in cases:
        assert run_many([case, make_case(LOGGED)])[1].observations[0].printed == "2\n"


def test_a_snippet_sees_the_callers_present_environment(monkeypatch):
    code = "import os\nos.getenv('ADDED'), os.getenv('PATH') is None"
    assert ck.compare(code)[1].value == (None, False)
    monkeypatch.setenv("ADDED", "1")
    monkeypatch.delenv("PATH")
    assert [seen.value for seen in ck.compare(code).observations] == [("1", True)] * 2


def test_an_overrun_shows_wherever_it_is_in_a_batch():
    overrun = (
        "x, target = torch.zeros(2, 3, 2, 2), torch.zeros(2, 2, 2, dtype=torch.int64)\n"
        "torch.nn.functional.nll_loss(x, target, ignore_index=0, reduction='sum')"
    )
    for count in range(1, 7):
        before = [f"torch.ones({7 * count}) * 2"] * count
        assert ck.compare_many([*before, overrun], timeout=4)[-1].verdict == "differs"


@pytest.fixture
def spawning(monkeypatch):
    monkeypatch.setenv("COMPATKIT_START", "spawn")
    yield
    for name in ("torch", "paddle", "numpy"):  # the fork servers stay, as they take seconds to load
        source(ck.Target(name)).close()


def test_without_fork_a_worker_is_reused_until_a_case_changes_it(spawning, tmp_path, monkeypatch):
    def observed(code):
        return run(make_case(code).replace(targets=alone)).observations[0]

    monkeypatch.chdir(tmp_path)
    alone = (ck.Target("torch"),)
    clean, first = observed(PROBE), observed("import os, torch.nn\nos.getpid()").value
    for value in (1, 2):
        (tmp_path / "edited.py").write_text(f"VALUE = {value}")
        assert observed("import edited\nedited.VALUE").value == value
    assert observed("import os\nos.getpid()").value == first
    observed(LEAKS[6])  # one is enough, as the same check meets them all in a warm run above
    assert observed(PROBE) == clean


def test_a_batch_of_imports_shares_a_worker():
    code = "import os, torch\nimport torch.nn.functional as F\nF.relu(torch.ones(1)), os.getpid()"
    records = run_many([make_case(code).replace(targets=(ck.Target("paddle"),))] * 20)
    assert len({record.observations[0].value[1] for record in records}) == 1


def test_a_worker_killed_from_outside_is_run_again(tmp_path):
    def kill_once():
        wait_until(lambda: private_copies(tmp_path, "*.pid"))
        (first,) = private_copies(tmp_path, "*.pid")
        os.kill(int(first.stem), signal.SIGSTOP)
        (tmp_path / "killed").touch()
        os.kill(int(first.stem), signal.SIGKILL)

    once = f"""import os, time
while not os.path.exists(r'{tmp_path}/killed'):
    open(r'{tmp_path}/%d.pid' % os.getpid(), 'w').close(), time.sleep(0.01)
paddle.ones(1)"""
    with ThreadPoolExecutor() as executor:
        killing = executor.submit(kill_once)
        ck.compare("torch.ones(1)", paddle=once).expect()
        killing.result()
    always = ck.compare("torch.ones(1)", paddle="import os\nos.kill(os.getpid(), 9)")
    assert "killed from outside" in str(always.expect("inconclusive"))


def test_an_interrupt_while_a_worker_greets_costs_nothing(monkeypatch):
    def interrupted(worker, cancel=None):
        greet(worker, cancel)
        raise KeyboardInterrupt

    greet = Worker.greet
    ck.compare("1")
    before = psutil.Process().num_fds()
    for _ in range(20):
        with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
            patched.setattr(Worker, "greet", interrupted)
            ck.compare("1")
        ck.compare("1").expect()
    wait_until(lambda: psutil.Process().num_fds() <= before)


def test_a_crash_in_a_batch_is_blamed_on_its_own_case():
    results = ck.compare_many(["1", "2", "3"], paddle=["1", "import os\nos.abort()", "3"])
    assert [result.aspects for result in results] == [[], ["crash"], []]


def test_heap_damage_is_not_blamed_on_a_later_case():
    overrun = "torch.tensor([1, 2, 3]).repeat_interleave(9, output_size=5)"
    innocent = [f"torch.arange({n}).repeat(2) * 2" for n in range(1, 30)]
    results = ck.compare_many([overrun, *innocent] * 3, timeout=3)
    assert [result.verdict for result in results] == ["differs", *["same"] * len(innocent)] * 3


def test_threads():
    def work(n):
        return ck.compare(f"torch.tensor({n})").expect()["paddle"].value

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(24))) == list(range(24))


def test_the_next_call_works_after_a_server_and_its_workers_are_killed():
    code, targets = "import os\nos.getppid()", ["numpy", "numpy"]
    server = psutil.Process(ck.compare(code, targets)[0].value)
    for process in (*server.children(), server):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    assert ck.compare(code, targets).expect("same")[0].value != server.pid


def test_a_module_of_the_users_shadows_a_loaded_one_for_each_case(tmp_path, monkeypatch):
    (tmp_path / "platform.py").write_text("MINE = 1")
    monkeypatch.chdir(tmp_path)
    codes = ["1", "import platform\nplatform.MINE"] * 2
    results = ck.compare_many(codes, ["numpy", "numpy"])
    assert [result[0].value for result in results] == [1] * 4


def test_the_snippet_runs_in_the_callers_folder(tmp_path, monkeypatch):
    (tmp_path / "my_model.py").write_text(f"import torch\ndef f():\n    return {FAULT}\n")
    monkeypatch.chdir(tmp_path)
    ck.compare("import my_model\nmy_model.f()").expect("value")


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


# A regular expression that backtracks for ever holds the GIL, as a hang in native code does.
STUCK = """
import signal
import compatkit as ck
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job is born ignoring it
code = "import os, re\\nopen(f'../{os.getpid()}.pid', 'w')\\nre.match('(a*)*b', 'a' * 99)"
try:
    ck.compare(code, ["numpy", "numpy"], timeout=600)
except KeyboardInterrupt:
    print(ck.compare("1", ["numpy", "numpy"]).verdict, flush=True)
    input()
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_no_work_goes_on_after_a_kill_or_an_interrupt(tmp_path, method, how):
    env = {**os.environ, "COMPATKIT_START": method}
    command = [sys.executable, "-c", STUCK]
    (tmp_path / "work").mkdir()
    with subprocess.Popen(command, cwd=tmp_path / "work", env=env, stdin=-1, stdout=-1) as parent:
        wait_until(lambda: len(private_copies(tmp_path, "*.pid")) == 2)
        busy = [psutil.Process(int(path.stem)) for path in private_copies(tmp_path, "*.pid")]
        everyone = psutil.Process(parent.pid).children(recursive=True)
        parent.send_signal(how)
        if how == signal.SIGINT:
            assert parent.stdout.readline() == b"same\n"
            wait_until(lambda: not any(map(alive, busy)))
            parent.kill()
        wait_until(lambda: not any(map(alive, everyone)))


def test_the_spawn_path_that_macos_and_windows_take(spawning):
    fault, parent = ck.compare_many([FAULT, "import os\nos.getppid()"])
    assert (fault.aspects, parent.aspects, parent["paddle"].value) == (["value"], [], os.getpid())
    # A crash costs several new workers, so it is NumPy's that have it.
    sides = ["1", "2", "import os\nos.abort()"]
    results = ck.compare_many(["1", "2", "3"], ["torch", "numpy"], numpy=sides)
    assert [result.aspects for result in results] == [[], [], ["crash"]]


def test_shutdown_ends_every_worker_and_the_next_call_starts_more():
    script = (
        "import compatkit as ck\n"
        "for _ in range(2):\n"
        "    print(ck.compare('import os\\nos.getppid()', ['numpy'] * 2)[0].value, flush=True)\n"
        "    ck.shutdown(), input()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=-1, stdout=-1) as parent:
        server = int(parent.stdout.readline())
        wait_until(lambda: not psutil.pid_exists(server))
        assert int(parent.communicate(b"\n\n")[0]) != server


def test_an_interpreter_that_is_not_there():
    result = ck.compare("1", ["torch", ck.Target("paddle", python="/no/such/python")])
    assert "cannot start" in str(result.expect("inconclusive"))


@pytest.mark.parametrize("target", ["torch@cuda:63", "paddle@gpu:63"])
def test_an_absent_gpu_is_never_a_run_on_the_cpu(target):
    result = ck.compare("torch.ones(1)", ["torch", target]).expect("inconclusive")
    assert "no GPU" in str(result) and result[1].result is None


@pytest.mark.parametrize(
    ("device", "used", "verdict"),
    [("gpu:0", True, "same"), ("cpu", True, "inconclusive"), ("", False, "inconclusive")],
)
def test_a_gpu_result_must_have_been_on_the_gpu(device, used, verdict):
    one = {"kind": "int", "value": 1}
    sides = [Observation("torch", "returned", one), Observation("gpu", "returned", one)]
    sides[1].device, sides[1].used_gpu = device, used
    assert judge_without_reruns(make_case("1", ["torch", "torch@gpu"]), sides).verdict == verdict


def test_importing_loads_no_framework():
    code = "import sys, compatkit as ck; ck.compare, ck.Results; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "paddle", "pandas", "ipywidgets", "IPython"} & set(loaded)


def test_no_process_that_forks_has_threads():
    ck.compare("torch.ones(1)", ["torch", "paddle", "paddle:static"]).expect()
    children = [each for each in psutil.Process().children() if each.status() != "zombie"]
    servers = [each for each in children if "boot.py" in " ".join(each.cmdline())]
    assert len(servers) >= 3 and {each.num_threads() for each in servers} == {1}
