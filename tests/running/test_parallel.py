"""Work spread over local processes, a caller's executor and a real Dask cluster."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import compatkit as ck
from compatkit.cli import main
from compatkit.running.functions import Died, call
from compatkit.running.parallel import spread

CODES = [f"torch.arange(9.)[{start}:].narrow(0, 0, 2)" for start in range(6)]
VERDICTS = ["same"] + ["differs"] * 5


def test_compare_many_on_local_processes():
    results = ck.compare_many(CODES, jobs=2)
    assert [(each.code, each.verdict) for each in results] == list(zip(CODES, VERDICTS))


def test_compare_many_on_an_executor_that_stays_open():
    with ThreadPoolExecutor(3) as executor:
        assert [each.verdict for each in ck.compare_many(CODES, executor=executor)] == VERDICTS
        assert not ck.compare_many([], executor=executor)
        assert executor.submit(int).result() == 0


def die_once(path):
    if not os.path.exists(path):
        Path(path).touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return path


def test_a_task_whose_process_is_killed_runs_again(tmp_path):
    paths = [str(tmp_path / name) for name in "ab"]
    assert list(spread(die_once, paths, jobs=2)) == paths


def test_a_modules_calls_share_a_process_until_it_dies():
    first = call("os", "getpid")
    assert call("os", "getpid") == first != os.getpid()
    with pytest.raises(Died, match="exit code 3"):
        call("os", "_exit", 3)
    assert call("os", "getpid") != first


def test_an_error_in_a_task_reaches_the_caller():
    with pytest.raises(ValueError, match="invalid literal"):
        list(spread(int, ["1", "x"], jobs=2))


def test_a_task_cannot_read_the_workers_jobs_from_stdin():
    assert all(
        os.path.samestat(each, os.stat(os.devnull)) for each in spread(os.fstat, [0], jobs=2)
    )


def test_tasks_are_taken_only_a_little_ahead():
    tasks = iter(range(10_000))
    with ThreadPoolExecutor(2) as executor:
        assert next(spread(abs, tasks, executor=executor)) == 0
    assert next(tasks) < 100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"jobs": -1}, "jobs must be"),
        ({"executor": "dask"}, "takes a concurrent.futures.Executor"),
        ({"jobs": 2, "executor": ThreadPoolExecutor()}, "not both"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ck.UsageError, match=message):
        ck.compare_many(CODES, **options)


def test_no_case_is_lost_when_a_dask_worker_is_killed(require, tmp_path):
    try:
        import distributed
    except ImportError:
        require(False, "Dask is not installed")
    ops = [
        "narrow",
        "relu",
        "abs",
        "cos",
        "sin",
        "exp",
        "log",
        "tanh",
        "flip",
        "roll",
        "tril",
        "triu",
    ]
    path, killed = tmp_path / "atlas.jsonl", []
    local = dict(host="127.0.0.1", scheduler_port=0, dashboard_address=None, silence_logs=50)
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster) as client,
    ):
        pids, over = client.run(os.getpid), threading.Event()

        def kill_a_busy_worker():
            while not killed and not over.is_set():
                busy = [worker for worker, tasks in client.processing().items() if tasks]
                if busy and path.exists() and b'"done"' in path.read_bytes():
                    os.kill(pids[busy[0]], signal.SIGKILL)
                    killed.append(path.read_bytes().count(b'"done"'))
                time.sleep(0.01)

        killer = threading.Thread(target=kill_a_busy_worker)
        killer.start()
        flags = ["--dtypes", "float32", "-o", str(path), "--scheduler", cluster.scheduler_address]
        try:
            assert main(["atlas", *ops, *flags]) == 0
        finally:
            over.set()
            killer.join()
    assert killed and 0 < killed[0] < len(ops)

    def outline(results):
        return sorted((each.code, str(each.labels), each.verdict) for each in results)

    assert outline(ck.load(path)) == outline(ck.atlas(ops, "float32"))
