"""C++ cells, built by the real compiler. Most cases share one build."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import venv
from pathlib import Path

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell

import compatkit as ck
from compatkit.cli import main
from compatkit.cpp import build, cache, diagnostics, throws, toolchain
from compatkit.cpp.cell import Cell
from compatkit.running.workers import Unavailable

X = "auto x = at::arange(12, at::kLong).reshape({3, 4});\n"
GRID = np.arange(12).reshape(3, 4)
THROWS = "at::arange(0.0, 1.0, STEP, at::kDouble)"
"""Paddle always throws here, and torch only for a step of 0."""
OURS, BOTH = THROWS.replace("STEP", "0.25"), "x.reshape({5})"
PADDLES = ["paddle", "paddle"]  # builds in a third of torch's time

VALUES = {
    X + "return x.transpose(0, 1);": GRID.T,
    X + "return x.slice(1, 1, 3);": GRID[:, 1:3],
    X + "return x.slice(0, 1, 3).transpose(0, 1)[1];": GRID[1:3, 1],
    X + "return std::vector<at::Tensor>{x[2], x[1]};": [GRID[2], GRID[1]],
    X + "return {x.numel(), x.sizes(), x.dtype(), x.is_contiguous()};": [12, [3, 4], "int64", True],
    "float data[] = {1, 2, 3};\nreturn at::from_blob(data, {3}, at::TensorOptions());": [1, 2, 3],
    "return at::full({2}, 1.5, at::kBFloat16);": [1.5, 1.5],
    "return at::zeros({0, 3});": np.zeros((0, 3)),
    "return at::empty({2}).fill_(7);": [7, 7],
    "return {at::Scalar(2.5), at::Half(0.5f), UINT64_MAX, -1};": [2.5, 0.5, 2**64 - 1, -1],
    'return std::make_tuple(std::complex<float>(1, 2), "}é", at::Tensor());': (1 + 2j, "}é", None),
}
# name: the code, a hand-written Paddle side, and what must be found
CASES = {
    "dtype": ("return at::arange(5, at::TensorOptions());", None, "dtype"),
    "value": ("return at::ones({2});", "\n\nreturn at::zeros({2});", "value"),
    "close": ("return 1.0f;", "return 1.0000001f;", "same"),
    "structure": ("return 1;", "return 1.0;", "structure"),
    "native": (
        X + "return x.narrow(1, 1, 2);",
        X + "return paddle::experimental::slice(x._PD_GetInner(), {1}, {1}, {3}, {1}, {});",
        "same",
    ),
    "no method": (X + "return x.narrow(1, 1, 2);", None, "missing"),
    "no function": (X + "\nreturn at::repeat_interleave(x, 2);", None, "missing"),
    "no operator": (X + "return x + x;", None, "missing"),
    "no method, rejected": (X + "return x.narrow(9, 0, 1);", None, "missing"),
    "no method, by hand": ("return 1;", X + "return x.narrow(9, 0, 1);", "missing"),
    "both throw": (X + "return x.reshape({5});", None, "same"),
    "throw at two calls": (
        "return at::ones({2}).to(at::TensorOptions().device(at::kCPU)).reshape({5});",
        None,
        "missing",
    ),
    "in a braced list": (X + f"return at::cat({{{OURS}, {BOTH}}});", None, "inconclusive"),
    "one side in a braced list": (X + f"auto y = at::cat({{{OURS}}});\nreturn y;", None, "raises"),
    "after a caught one": (
        X + f"try {{ {BOTH}; }} catch (...) {{}}\n{OURS};\nreturn {BOTH};",
        None,
        "raises",
    ),
    "last argument first": (X + f"return std::make_tuple({BOTH}, {OURS});", None, "raises"),
    "first argument last": (X + f"return std::make_tuple({OURS}, {BOTH});", None, "same"),
    "its message": (
        X + f"try {{ {BOTH}; }} catch (std::exception& e) {{ return e.what(); }}\nreturn 1;",
        None,
        "inconclusive",
    ),
    "its message, through a helper": (
        X + f"try {{ {BOTH}; }} catch (std::exception& e) {{\n"
        "return std::mem_fn(&std::exception::what)(e); }\nreturn 1;",
        None,
        "inconclusive",
    ),
    "in a loop": (f"for (double STEP : {{0.25, 0.}}) {THROWS};\nreturn 1;", None, "inconclusive"),
    "in a loop, by hand": (
        f"for (double STEP : {{0.25, 0.}}) {THROWS};\nreturn 1;",
        f"for (auto STEP : {{0.25, 0.}}) {THROWS};\nreturn 1;",
        "inconclusive",
    ),
    "at two depths": (
        "std::function<int(int)> f = [&](int n) {\n"
        f"{THROWS.replace('STEP', 'n * 0.25')};\nreturn f(n - 1); }};\nreturn f(2);",
        None,
        "raises",
    ),
    "at two depths of one call": (
        "std::function<void(int)> f = [&](int n) {\n"
        f"if (n < 2) {THROWS.replace('STEP', 'n * 0.25')};\nf(n - 1); }};\nf(3);\nreturn 1;",
        None,
        "raises",
    ),
    "after a loop": (X + f"for (int i : {{1, 2}}) {{ x.dim(); }}\nreturn {BOTH};", None, "same"),
    "in a macro": (f"#define two() ({OURS}, {BOTH})\n{X}return two();", None, "inconclusive"),
    "divided": ("return 1;\n// --- paddle\nreturn 2;", None, "value"),
    "no include": ("std::mt19937 g(1); return g();", None, "inconclusive"),
    "no include, on Paddle": ("return std::bitset<4>(3).count();", None, "inconclusive"),
    "no macro": (
        X
        + 'AT_DISPATCH_ALL_TYPES(x.scalar_type(), "f", [&] {\nx.data_ptr<scalar_t>(); });return 1;',
        None,
        "missing",
    ),
    "from poison": (
        "return at::zeros({3}, at::kDouble);",
        "return at::empty({3}, at::kFloat).to(at::kDouble);",
        "inconclusive",
    ),
    "a sum of poison": ("return at::sum(at::empty({3}, at::kFloat));", None, "inconclusive"),
    "raises": ("return 1;", X + "return x.reshape({5});", "raises"),
    "accepts": (X + "return x.reshape({5});", "return 1;", "accepts"),
    "crash": ("return 1;", "*(volatile int*)nullptr = 1; return 1;", "crash"),
    "hang": ("return 1;", "for (volatile bool on = true; on;) {} return 1;", "hang"),
    "prints": ('std::cout << "a" << 1 << "\\n"; std::printf("b\\n"); return 1;', None, "same"),
    "prints another number": ("std::cout << 1; return 1;", "std::cout << 2; return 1;", "value"),
    "floods": ('for (int i = 0; i < 99999; i++) puts("line"); return 1;', None, "inconclusive"),
    "libraries": (
        'static char maps[1 << 22]; fread(maps, 1, sizeof maps - 1, fopen("/proc/self/maps", "r"));'
        'return {!!strstr(maps, "libtorch"), !!strstr(maps, "libphi")};',
        None,
        "value",
    ),
    "undeclared": (X + "return y;", None, "inconclusive"),
    "misspelt": (X + "return x.narow(0, 0, 1);", None, "inconclusive"),
    "no semicolon": (X + "return x", None, "inconclusive"),
    "broken by hand": ("return 1;", "return y;", "inconclusive"),
    "broken reference": (X + "return x.narow(0, 0, 1);", "return 1;", "inconclusive"),
    "broken against a throw": (X + "return x.reshape({5});", "return y;", "inconclusive"),
    "no return": (X + "x.numel();", None, "inconclusive"),
    "pointer": (X + "return &x;", None, "inconclusive"),
    "own throw": ('throw std::runtime_error("no");', None, "inconclusive"),
    "own check": (X + "TORCH_CHECK(x.numel() == 5); return 1;", None, "inconclusive"),
    "uninitialised": ("return at::empty({2, 3});", None, "inconclusive"),
    "random": ("return at::rand({2});", "return at::ones({2});", "inconclusive"),
    "too large": ("return at::ones({1LL << 40});", None, "inconclusive"),
}


@pytest.fixture(scope="module")
def compiler(require):
    try:
        toolchain.compiler()
    except Unavailable as reason:
        require(False, f"the C++ tests did not run: {reason}")


@pytest.fixture(scope="module")
def batch(compiler):
    cases = {**{code: (code, None) for code in VALUES}, **CASES}
    codes, sides = zip(*(case[:2] for case in cases.values()))
    # Far less than a build takes, so this also shows that building is not timed.
    return dict(zip(cases, ck.compare_cpp_many(codes, paddle=sides, timeout=1.5)))


@pytest.fixture
def runs(monkeypatch):
    """The compiler's runs from here on."""
    seen, real = [], build.Builder._run
    monkeypatch.setattr(build.Builder, "_run", lambda *a: seen.append(a[1:]) or real(*a))
    return seen


@pytest.fixture
def own_cache(batch, tmp_path, monkeypatch):
    """An empty cache, but for a copy of Paddle's precompiled header."""
    header = cache.folder() / f"{toolchain.find(ck.Target('paddle')).key}.gch"
    monkeypatch.setenv("COMPATKIT_CACHE", str(tmp_path / "a b"))
    cache.folder().mkdir(parents=True)
    with contextlib.suppress(FileNotFoundError):  # then it is made anew
        shutil.copy(header, cache.folder())
    yield cache.folder()
    ck.clear_cpp_cache()


@pytest.mark.parametrize("code", VALUES)
def test_both_sides_are_read_correctly(batch, code):
    for seen in batch[code].expect().observations:
        if isinstance(seen.value, np.ndarray):
            np.testing.assert_array_equal(seen.value.astype(float), VALUES[code])
        else:
            np.testing.assert_equal(seen.value, VALUES[code])


@pytest.mark.parametrize("name", CASES)
def test_verdict(batch, name):
    batch[name].expect(CASES[name][2])


def test_errors_give_the_users_line_and_no_path(batch):
    error = batch["no function"]["paddle"].error
    assert (error["line"], error["message"]) == (3, "'repeat_interleave' is not a member of 'at'")
    assert "line 3: return at::repeat_interleave(x, 2);" in str(batch["no function"])
    assert batch["no semicolon"]["torch"].error["line"] == 2
    thrown = batch["both throw"]["torch"].error
    assert (thrown["type"], thrown["line"]) == ("c10::Error", 2)
    assert batch["both throw"]["paddle"].error["line"] == 2
    assert [seen.error["line"] for seen in batch["in a braced list"].observations] == [2, 2]
    assert batch["one side in a braced list"]["paddle"].error["line"] == 2
    assert "AT_DISPATCH_ALL_TYPES" in batch["no macro"]["paddle"].error["message"]
    for result in batch.values():
        assert str(cache.folder()) not in result._repr_html_()
        assert "site-packages" not in str(result)


def test_printed_text_is_kept_and_bounded(batch):
    assert [seen.printed for seen in batch["prints"].observations] == ["a1\nb\n"] * 2
    assert batch["floods"]["paddle"].printed.endswith("[cut]")


def test_results_save_and_load(batch, tmp_path):
    ck.Results(batch.values()).save(tmp_path / "cpp.jsonl")
    loaded = ck.load(tmp_path / "cpp.jsonl")
    assert [str(r) for r in loaded] == [str(r) for r in batch.values()]
    codes = [case[0].partition("// --- paddle")[0] for case in CASES.values()]
    assert [r.code for r in loaded][len(VALUES) :] == codes


def test_a_cell_from_a_batch_is_cached_even_if_it_failed(batch, runs):
    for name in ("dtype", "no method", "undeclared"):
        assert str(ck.compare_cpp(CASES[name][0])) == str(batch[name])
    assert not runs


def test_the_frameworks_never_share_a_process(batch):
    loaded = [seen.value for seen in batch["libraries"].observations]
    assert loaded == [[True, False], [False, True]]


def test_the_torch_namespace_and_backward(compiler):
    code = (
        "auto x = torch::ones({2}).requires_grad_();\n(x * x).sum().backward();\nreturn x.grad();"
    )
    ck.compare_cpp(code, paddle="return torch::full({2}, 2, torch::kFloat32);").expect()


def test_an_extension_header_links(compiler):
    code = "#include <torch/extension.h>\nreturn torch::ones({2});"
    assert ck.compare_cpp(code, PADDLES).expect()[1].value.tolist() == [1, 1]


def test_throws_inside_ones_own_header_are_no_agreement(compiler, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.h").write_text(f"inline auto op(at::Tensor x) {{ {OURS}; return {BOTH}; }}")
    ends = "op(x)", "at::reshape(x, {5})"
    own, direct = ck.compare_cpp_many(f'#include "mine.h"\n{X}return {end};' for end in ends)
    assert "your own header" in str(own.expect("inconclusive")) and direct.verdict == "same"


def test_no_cell_changes_another(compiler):
    codes = [
        "if (true) {\n#define numel() dim()\nreturn 1;",
        "#include <ATen/ATen.h>\nreturn y;",
        "return at::ones({5}).numel();",
        "return at::tensor({1, 2});",
        "// first\n#include <ATen/ops/no_such_op.h>\nreturn 1;",
    ]
    unclosed, after_include, plain, undefined, header = (
        r[1] for r in ck.compare_cpp_many(codes, targets=PADDLES)
    )
    assert plain.value == 5
    assert after_include.error["line"] == 2
    assert "expected '}'" in unclosed.error["message"]
    assert (undefined.error["type"], undefined.error["kind"]) == ("LinkError", "absent")
    assert (header.error["line"], header.error["kind"]) == (2, "absent")


def test_magic_and_command_line(batch, tmp_path, capsys):
    shell = InteractiveShell.instance()
    try:
        shell.run_line_magic("load_ext", "compatkit")
        cell = "return at::ones({2});\n// --- paddle\nreturn at::zeros({2});\n"
        shell.run_cell_magic("compare_cpp", "--expect value", cell)
    finally:
        InteractiveShell.clear_instance()
    (file := tmp_path / "a.cpp").write_text(CASES["dtype"][0])
    assert main(["compare", str(file)]) == 1
    assert "int64 in torch, float32 in paddle" in capsys.readouterr().out
    assert main(["compare", str(file), "--grad"]) == 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"grad": True}, "grad does not apply"),
        ({"numpy": "1"}, "numpy does not apply"),
        ({"inputs": {"x": 1}}, "inputs does not apply"),
        ({"targets": "torch paddle:static"}, "not on paddle:static"),
        ({"targets": "torch numpy"}, "not on numpy"),
        ({"targets": "torch paddle@gpu"}, "not on paddle@gpu"),
        ({"rtoll": 1}, "unknown option 'rtoll'"),
        ({"timeout": 0}, "timeout must be"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(ck.UsageError, match=words):
        ck.compare_cpp("return 1;", **options)


@pytest.mark.parametrize("command", ["no-such-compiler", "false"])
def test_without_a_compiler_it_says_what_to_install(monkeypatch, command):
    monkeypatch.setenv("CXX", command)
    assert "install g++" in str(ck.compare_cpp("return 1;").expect("inconclusive"))


def test_a_gold_linker_that_the_compiler_cannot_use_is_passed_over(compiler, tmp_path, monkeypatch):
    gold = tmp_path / "ld.gold"
    gold.write_text("#!/bin/sh\necho 'ld.gold: -disable-new-dtags: unknown option' >&2; exit 1\n")
    gold.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    ck.compare_cpp(f"return {time.time_ns()};  // in no cache", PADDLES).expect("same")


def test_another_interpreter_uses_its_own_wheel(compiler, tmp_path):
    venv.create(tmp_path, symlinks=True)
    other = ck.Target("paddle", python=tmp_path / "bin/python")
    with pytest.raises(Unavailable, match="paddle is not installed"):
        toolchain.find(other)
    root = next(tmp_path.glob("lib/*/site-packages")) / "paddle"
    header = root / toolchain._COMPAT / "ATen/ATen.h"
    for path in (root / "__init__.py", header, *(root / n for n in toolchain._LIBRARIES["paddle"])):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    found = toolchain.find(other)
    assert found.root == str(root)
    assert toolchain.find(ck.Target("paddle")).root not in " ".join(found.compile + found.link)
    # A new release, or a contributor's edit, must not be answered from the cache.
    header.with_name("narrow.h").touch()
    assert toolchain.find(other).key != found.key


@pytest.mark.parametrize(
    ("text", "body", "shares"),
    [
        ("// a\n#include <b>\n\nreturn 1'000;", "\n\nreturn 1'000;", True),
        ("#if A\n#include <b>\n#endif\nreturn '}';", "\nreturn '}';", True),
        ("#include <b> /* c\nd */ return 1;", " return 1;", True),
        ('return R"x(")#{)x";', None, True),
        ("#if A\nreturn 1;\n#endif", None, False),
        ("return 1; /* open", None, False),
        ('return "open;', None, False),
        ("} int f() {", None, False),
    ],
)
def test_cutting_a_cell(text, body, shares):
    cell = Cell.of(text)
    assert (text[cell.start :], cell.can_share) == (body or text, shares)


def test_a_failing_machine_is_not_the_cells_fault():
    key = cache.key()
    for said in (
        f"cell_{key}:3:1: fatal error: error writing to cells.s: No space left on device",
        f"cell_{key}:3:1: internal compiler error: Segmentation fault",
        "g++: fatal error: Killed signal terminated program cc1plus",
    ):
        assert not diagnostics.first_errors(said, {key: Cell.of("return 1;")})


def start(code):
    script = f"import compatkit as ck; print(ck.compare_cpp({code!r}, {PADDLES}).expect()[0].value)"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([sys.executable, "-c", script], text=True, **pipes)


def test_two_processes_build_while_a_third_clears(own_cache):
    with cache.Lease() as lease:
        for header in own_cache.glob("*.gch"):
            lease.hold(header)
        kernels = [start("return 7;") for _ in range(2)]
        while any(kernel.poll() is None for kernel in kernels):
            ck.clear_cpp_cache()
            time.sleep(0.01)
    assert [kernel.communicate()[0] for kernel in kernels] == ["7\n"] * 2


def test_an_edited_header_or_a_damaged_build_is_built_again(own_cache, tmp_path, monkeypatch):
    def value(code):
        with cache.Lease() as lease:
            tools = toolchain.find(ck.Target("paddle"))
            return build.Builder(tools, lease, threading.Event()).build([code])[code]

    monkeypatch.chdir(tmp_path)
    code = '#include "mine.h"\nreturn mine;'
    Path("mine.h").write_text("int mine = ;")
    assert value(code)["error"]["line"] == 1
    Path("mine.h").write_text("int mine = 2;")
    assert "library" in value(code)

    first = value("return 3;")["library"]
    assert value("return 3;")["library"] == first
    os.truncate(first, 100)
    monkeypatch.setenv("COMPATKIT_CACHE_GIB", "0.01")  # less than the precompiled header
    assert Path(value("return 3;")["library"]).stat().st_size > 100
    assert 0 < sum(cache.entries().values()) <= cache.limit()


def working_in(folder):
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with contextlib.suppress(OSError):
            found += [link] * os.readlink(link).startswith(str(folder))
    return found


@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_an_interrupt_stops_the_compilers(compiler, tmp_path, monkeypatch, how):
    monkeypatch.setenv("COMPATKIT_CACHE", str(tmp_path))
    # A run in the background inherits "ignore SIGINT"; a handler is not inherited.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with start("return 1;") as kernel:
        signal.signal(signal.SIGINT, before)
        while len(working_in(tmp_path)) < 2:  # the driver and the compiler proper
            assert kernel.poll() is None
            time.sleep(0.02)
        kernel.send_signal(getattr(signal, how))
    while working_in(tmp_path):
        time.sleep(0.02)
    written = sum(path.stat().st_size for path in tmp_path.rglob("*"))
    assert written < 2**20, "the compiler went on to precompile the headers"
    ck.clear_cpp_cache()
    assert not list(cache.folder().iterdir())


def test_trimming_takes_the_oldest_idle_entries_and_nothing_foreign(
    compiler, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("COMPATKIT_CACHE", str(tmp_path))
    cache.folder().mkdir()
    held, old, new = (cache.folder() / f"{cache.key(n)}.so" for n in range(3))
    foreign = cache.folder() / "mine.so"
    with cache.Lease() as lease:
        for age, path in enumerate((held, old, new, foreign)):
            path.write_bytes(bytes(2**20))
            assert path != held or lease.hold(held)
            os.utime(path, (age, age))
        assert cache.trim(2 * 2**20) == 2**20
        assert list(cache.entries()) == [held, new]
    assert main(["cache"]) == 0
    assert "2.0 of 2,048 MiB" in capsys.readouterr().out
    assert main(["cache", "--clear"]) == 0
    assert list(cache.folder().iterdir()) == [foreign]


def test_a_cache_that_cannot_be_used_is_named(compiler, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("COMPATKIT_CACHE", str(tmp_path / "file"))
    with pytest.raises(ck.UsageError, match="Set COMPATKIT_CACHE"):
        ck.compare_cpp("return 1;")
    monkeypatch.setenv("COMPATKIT_CACHE_GIB", "lots")
    with pytest.raises(ck.UsageError, match="COMPATKIT_CACHE_GIB must be a number"):
        ck.compare_cpp("return 1;")


LONG = 200_000


@pytest.mark.parametrize(
    "piece", ["/* ", 'R"(', 'R"', '\\"', "\\'", "#include <", "#include <a> // b\n"]
)
def test_a_long_cell_is_read_in_linear_time(piece):
    started = time.process_time()
    cell = Cell.of(piece * LONG)
    assert len(cell.bare) == len(cell.text) and not cell.reads_own_headers
    assert cell.can_share == piece.endswith(("<", "\n", 'R"'))
    assert time.process_time() - started < 10


def test_long_compiler_output_is_read_in_linear_time():
    started, key = time.process_time(), "0" * 32
    cell = Cell.of("DISPATCH(" * LONG)
    output = [
        f"cell_{key}:1:1: error: 'name' was not declared " + "in namespace '" * LONG,
        f"/a/site-packages/b.h:1:1: note: {'c' * LONG}",
        f"cell_{key}:1:1: error: 'DISPATCH' was not declared",
    ]
    error = diagnostics.first_errors("\n".join(output), {key: cell})[key]
    assert error["message"].startswith("'name'") and "site-packages" not in error["traceback"]
    assert time.process_time() - started < 10


@pytest.mark.parametrize(("callee", "vague"), [("at::sum ", False), ("mine", True)])
def test_a_throw_in_a_long_cell_is_placed_in_linear_time(callee, vague):
    started, line = time.process_time(), f"{'at::' * LONG}x; {callee}(x)"
    cell = Cell.of(f'#include "{__file__}"\n{line};')
    assert bool(throws.placed({"sites": [[2, len(line)]]}, cell)["vague"]) == vague
    assert time.process_time() - started < 10
