"""The atlas, run on a slice of the real op_db."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

import compatkit as ck
from compatkit.atlas.whole import QUICK_DTYPES, QUICK_SAMPLES
from compatkit.atlas.written import written
from compatkit.cli import main
from compatkit.core.case import Case
from compatkit.running.runner import run_many

TORCH = ck.Target("torch")
SLICE = "narrow clamp conv1d relu add kthvalue eigh clone uniform masked.sum sparse.mm slice"


@pytest.fixture(scope="module")
def sliced():
    return ck.atlas(SLICE.split(), ["float32", "int64"])


def finding(results, op, title):
    (found,) = results.findings.where(op=op, finding=title)
    return found


def last_line(case):
    return case.code.rpartition("\n")[2]


def test_it_finds_the_known_faults_by_itself(sliced):
    assert "[1:]" in finding(sliced, "narrow", "value on an offset view").code
    assert last_line(finding(sliced, "clamp", "value")) == "torch.clamp(x, y)"
    conv = last_line(finding(sliced, "nn.functional.conv1d", "value"))
    assert 'padding="same"' in conv and "dilation=(2,)" in conv
    relu = finding(sliced, "nn.functional.relu", "value with NaN")
    assert 'float("nan")' in relu.code
    assert finding(sliced, "clamp", "value")["torch"].value.size == 2, "op_db's has 250"
    assert not sliced.where("differs", op="narrow", variant="plain")


def test_the_quick_default_finds_them_too():
    quick = ck.atlas(["narrow", "clamp", "conv1d", "relu"], QUICK_DTYPES, samples=QUICK_SAMPLES)
    assert len({each.labels["op"] for each in quick.findings.where(aspect="value")}) == 4


def test_a_finding_differs_alike_through_plain_compare(sliced):
    assert len(sliced.findings) > 5
    for each in sliced.findings:
        ck.compare(each.code, paddle=each.case.sides.get("paddle")).expect(*each.aspects)
    silent = [each.silent for each in sliced.findings]
    assert silent == sorted(silent, reverse=True)


def test_every_op_and_case_is_accounted_for(sliced):
    ops = sliced.about["ops"]
    assert len(ops) == len(SLICE.split())
    assert (ops["add"]["status"], ops["masked.sum"]["status"]) == ("compared", "absent")
    assert "sparse" in ops["sparse.mm"]["reason"] and "no public" in ops["slice"]["reason"]
    assert ops["masked.sum"]["samples"] > 100 and len(sliced.where(op="masked.sum")) == 1
    assert ops["slice"]["samples"] and not sliced.where(op="slice")
    tallies = [tally for op in ops.values() for tally in op["cases"].values()]
    assert sum(sum(tally.values()) for tally in tallies) == len(sliced)
    grouped = sum(each.labels["cases"] for each in sliced.findings)
    assert grouped == len(sliced.where("differs"))


def test_what_is_no_fault_of_the_op_is_inconclusive(sliced):
    for op, words in {
        "kthvalue": "among equal elements",
        "linalg.eigh": "signs of the eigenvectors",
        "clone": None,
        "uniform": "random",
    }.items():
        assert not sliced.findings.where(op=op, aspect="value")
        doubts = {each.outcomes[0].doubts[0] for each in sliced.where("inconclusive", op=op)}
        assert not words or any(words in doubt for doubt in doubts)
    assert {e.case.distribution for e in sliced.where("same", op="uniform", form="own")} == {True}
    assert not sliced.where("same", op="uniform", variant="plain", form="method")


def test_a_missing_constant_or_dtype_is_no_finding():
    results = ck.atlas(["double", "abs"], ["float32", "complex32"])
    doubts = {each.outcomes[0].doubts[0] for each in results.where("inconclusive")}
    assert "paddle lacks the constant torch.channels_last" in doubts
    assert "paddle cannot build the inputs" in doubts
    assert not results.findings.where(op="double") and not results.findings.where(dtype="complex32")


def test_gradients_are_compared_on_request(sliced):
    assert not sliced.where(variant="grad")
    grads = ck.atlas("mul", "float64", grad=True).where(variant="grad")
    assert grads and all(each.verdict == "same" and each["paddle"].grads for each in grads)


def test_a_missing_keyword_does_not_hide_the_values():
    results = ck.atlas(["flip", "linalg.pinv", "max_pool1d"], "complex64 float32", samples=30)
    assert finding(results, "flip", "missing keyword")
    assert "torch.flip(x, (0, 1, 2))" in map(last_line, results.where("same", op="flip"))
    (pinv,) = results.findings.where(op="linalg.pinv", finding="value", dtype="complex64")
    assert last_line(pinv) == "torch.linalg.pinv(x)"
    assert finding(results, "nn.functional.max_pool1d", "value with NaN").labels["respelt"]


def test_a_rewritten_case_is_gone_only_if_its_original_is_now_compared():
    old = ck.atlas("flip", "float32", samples=3)
    originals = [each for each in old if "respelt" not in each.labels]
    removed = ck.changes(old, originals)["removed"]
    rewritten = {each.code for each in old} - {each.code for each in originals}
    assert rewritten and {each.code for each in removed} == rewritten
    # As in a release that has the keyword.
    mended = run_many([each.case.replace(sides={}, targets=(TORCH, TORCH)) for each in originals])
    for new, each in zip(mended, originals):
        new.case = each.case
    assert not ck.changes(old, mended)["removed"]


def test_it_finds_what_breaks_real_ports_by_itself():
    wanted = {
        "nn.functional.scaled_dot_product_attention": "(x, y, z",
        "softmax": "functional.softmax(x)",
        "nn.functional.ctc_loss": "ctc_loss(x, ",
        "transpose": "x.transpose_(",
        "tile": "x.tile(2, 3)",
        "bitwise_and": "out=out",
        "nn.functional.interpolate": "interpolate(x, scale_factor=2.1)",
        "nn.LSTM": "torch.nn.LSTM(2, 1)",
        "nn.Embedding": "layer.weight",
        "optim.RMSprop": "RMSprop([weight], lr=0.001)",
        "distributions.Categorical": "(logits=x).log_prob",
    }
    found = ck.atlas(list(wanted), ["float32", "int64"]).findings
    for op, call in wanted.items():
        assert any(each.silent and call in each.code for each in found.where(op=op)), op


def test_torch_takes_every_sample_of_our_own():
    template = Case("", (TORCH,))
    trials = [each.trials()[0] for samples in written().values() for each in samples]
    seen = (each.observations[0] for each in run_many([t.case(template) for t in trials]))
    errors = {(t.call.code, each.error["type"]) for t, each in zip(trials, seen) if each.error}
    assert {kind for _, kind in errors} <= {"NotImplementedError"}, errors


def test_other_targets():
    results = ck.atlas("narrow", "float32", samples=2, targets=["torch", "torch"])
    assert {each.verdict for each in results} == {"same"}
    assert str(results).startswith("narrow: no difference in")


def test_wrapped_ops_are_spelt_as_torch_takes_them():
    ops = ["where", "einsum", "polygamma", "embedding", "__rsub__", "__getitem__", "T"]
    calls = {last_line(case) for case in ck.atlas_cases(ops, "float32")}
    assert {
        "torch.where(y, x, z)",
        "x.where(y, z)",
        'torch.einsum("i,j->ij", x, y)',
        "torch.polygamma(1, x)",
        "torch.nn.functional.embedding(y, x)",
        "y - x",
        "x[:, [0, 3], :]",
        "x.T",
    } <= calls
    assert not list(ck.atlas_cases("svd_lowrank", "float32")), "op_db gives it other arguments"


def test_the_cases_do_not_depend_on_the_hash_seed():
    script = (
        "from compatkit import atlas_cases\n"
        "print([each.code for each in atlas_cases('meshgrid', 'float32')])"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": seed}
        )
        for seed in ("1", "4")
    )
    assert first == second and b"indexing" in first


def test_variants_keep_the_values():
    made = list(
        ck.atlas_cases(["add", "__rsub__", "cat"], ["bfloat16", "complex64", "bool"], samples=3)
    )
    views = [case for case in made if case.labels["variant"] in ("plain", "offset", "strided")]
    assert {case.labels["variant"] for case in views} == {"plain", "offset", "strided"}
    seen = {}
    for case, result in zip(views, ck.compare_many(c.code.rpartition("\n")[0] for c in views)):
        x, variant = result["torch"].variables["x"], case.labels["variant"]
        key = tuple(case.labels[name] for name in ("op", "dtype", "sample"))
        assert seen.setdefault(key, x["data"]) == x["data"] and result.verdict == "same"
        assert bool(x["offset"]) == (variant == "offset" and bool(x["shape"] and x["data"]))


def test_a_killed_run_resumes_to_the_same_cases(tmp_path):
    """The two runs are in two processes, so this also shows that the snippets repeat."""
    ops = ["abs", "neg", "gather", "cos", "sin", "tan", "exp", "log"] + [
        "flip",
        "roll",
        "narrow",
        "tril",
        "triu",
        "t",
        "cat",
    ]
    path = tmp_path / "atlas.jsonl"
    arguments = ["atlas", *ops, "--dtypes", "float32", "-o", str(path)]
    with subprocess.Popen([sys.executable, "-m", "compatkit", *arguments]) as process:
        while not (path.exists() and b'"done"' in path.read_bytes()):
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(signal.SIGSTOP)
        with pytest.raises(ck.UsageError, match="another run is writing"):
            ck.atlas(ops, "float32", path=path)
        process.kill()
    before = path.read_bytes()
    assert before.count(b'"done"') == 1
    kept = before[: before.index(b"\n", before.index(b'"done"')) + 1]
    path.write_bytes(kept + before.splitlines(True)[1] + b'{"verdict":"sa')

    assert main([*arguments, "--findings", str(tmp_path / "found.xz")]) == 0
    assert path.read_bytes().startswith(kept)
    resumed, whole = ck.load(path), ck.atlas(ops, "float32")
    assert [(r.code, r.labels) for r in resumed] == [(r.code, r.labels) for r in whole]
    assert [r.code for r in ck.load(tmp_path / "found.xz")] == [r.code for r in whole.findings]
    os.utime(path, (0, 0))
    with pytest.raises(ck.UsageError, match="older than the installed torch"):
        ck.atlas(ops, "float32", path=path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("my notes\n", "not a compatkit results file"),
        (json.dumps({"format": "compatkit-results", "version": 1}) + "\n", "from another run"),
    ],
)
def test_another_file_is_never_overwritten(tmp_path, content, message):
    path = tmp_path / "atlas.jsonl"
    path.write_text(content)
    with pytest.raises(ck.UsageError, match=message):
        ck.atlas("abs", "float32", path=path)
    assert path.read_text() == content


def test_a_file_from_other_settings_names_the_setting(tmp_path):
    first = ck.atlas("abs", "float32", path=tmp_path / "a.jsonl")
    assert len(ck.atlas("abs", "float32", path=tmp_path / "a.jsonl")) == len(first)
    with pytest.raises(
        ck.UsageError, match=r'dtypes = \["float32"\], and this run has \["int64"\]'
    ):
        ck.atlas("abs", "int64", path=tmp_path / "a.jsonl")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ops": ["narow"]}, "Did you mean 'narrow'"),
        ({"ops": []}, "list of ops is empty"),
        ({"dtypes": ["flaot32"]}, "Did you mean 'float32'"),
        ({"samples": 0}, "samples must be"),
        ({"jobs": 0}, "jobs must be"),
        ({"targets": ["torch", "numpy"]}, "numpy target cannot"),
        ({"targets": ["torch", "paddle=/no/python"]}, "cannot run on paddle"),
        ({"path": "/no/such/folder/a.jsonl"}, "cannot write"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ck.UsageError, match=message):
        ck.atlas(**{"ops": "abs", **options})


def test_a_changed_op_db_fails_clearly(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys, types\n"
        "sys.modules['torch.testing._internal.common_methods_invocations'] = "
        "types.SimpleNamespace(op_db=[types.SimpleNamespace(name='add')])\n"
    )
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH="{tmp_path}" exec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    with pytest.raises(ck.UsageError, match=r"op_db is private.*no variant_test_name"):
        ck.atlas_cases(targets=[ck.Target("torch", python), "paddle"])
