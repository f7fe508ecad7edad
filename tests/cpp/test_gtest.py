"""Files of googletest tests, assertions in cells, and other headers: all built for real."""

import codecs
import json
import re
import shutil
from pathlib import Path

import pytest
from IPython.core.interactiveshell import InteractiveShell

import compatkit as ck
from compatkit.cli import main
from compatkit.cpp import build, toolchain
from compatkit.cpp.outline import Outline

FOLDER = Path(__file__).parents[1] / "programs/gtest"
PADDLES = ["paddle", "paddle"]  # builds in a third of torch's time
SMALL = """#include <gtest/gtest.h>
TEST(A, Twice) { EXPECT_EQ(at::twice(2), 4); }
TEST(A, Ones) { EXPECT_EQ(at::ones({2}).numel(), 2); }  // é
"""


@pytest.fixture(scope="module", autouse=True)
def googletest(require):
    found = shutil.which("g++") and Path("/usr/include/gtest").is_dir()
    require(found, "no g++ or no libgtest-dev, so the googletest tests did not run")


def kinds(**options):
    sources = [FOLDER / "src" / "report.cpp"]
    results = ck.compare_gtest(
        FOLDER / "kinds_test.cpp", include=[FOLDER / "src"], sources=sources, **options
    )
    return {each.labels["test"]: each for each in results}, results


@pytest.fixture(scope="module")
def found():
    return kinds()[0]


def test_each_test_gets_the_verdict_in_its_name(found):
    assert len(found) == 63
    for name, result in found.items():
        result.expect(re.search(r"([A-Za-z]+)\d?[.,]", name)[1].lower())
    assert not Path("same.txt").exists() and not Path("made").exists()


def test_what_is_lacking_or_wrong_is_named(found):
    wanted = {
        "Missing.Directly": "line 58: TEST(Missing, Directly)",
        "Missing.InAHelper": "narrow",
        "Missing.InATemplate": "count_nonzero",
        "Missing.InAHeader": "in report.h, line 7",
        "Missing.AtLinking": "at::tensor",
        "Raises.Uncaught": "line 90: Tensor x",
        "Dtype.Fails": "the assertion at line 79 fails in paddle only",
        "Value.Written": "value.txt",
        "Inconclusive.WrongOnBoth": "a wrong expectation",
        "Inconclusive.ThrowsOnBoth": "a wrong expectation",
        "Missing.WhereTorchThrows": "a wrong expectation",
        "Inconclusive.ThrowsApart": "perhaps not at the same call",
        "Inconclusive.MessageInAVariable": "may be its wording alone",
        "Inconclusive.OtherOverload": "one rank() does not compile",
        "Same.Values": "Only paddle can include paddle/phi/common/float16.h",
        "Same.Throws": "Only torch can include ATen/ops/narrow.h",
    }
    for name, words in wanted.items():
        assert words in " ".join(found[name].to_markdown().split()) + str(found[name].to_dict())
    assert found["Value.ThoughBothPass"].differences[0].path == "line 82: on_paddle() ? 3 : 4"


def test_variables_show_wrong_data_behind_a_right_shape(found, tmp_path):
    deeper, results = kinds(variables=True)
    changed = [name for name in found if found[name].aspects != deeper[name].aspects]
    assert changed == ["Same.ShapeOnly", "Same3.ShapeOnly"]
    assert deeper[changed[0]].differences[0].path == "line 50: x"
    assert "line 75: ones" in deeper["Sizes/Same2.Parameter/0"]["torch"].variables
    results.save(tmp_path / "r.jsonl")
    assert str(ck.load(tmp_path / "r.jsonl")) == str(results)
    assert ck.changes(results, tmp_path / "r.jsonl").unchanged == len(found)


def test_every_way_to_declare_a_variable_is_watched():
    body = """const at::Tensor& a = f(1, 2), b = g(); auto [c, d] = h(); Tensor e(a), k;
    std::tuple<A, B> l{a, b}; a = b; f(a, z = 1); for (int i = 0; i < 2; ++i) { auto m = a; }
    auto n = [&] { auto no = 1; }; struct No { int no; }; namespace no = at;
    switch (1) { case 1: { auto o = a; } } Tensor p[2]; [[maybe_unused]] decltype(a) q = a;
    p[0] = a; Tensor r[1] = {a}; return a;"""
    watched = Outline(f"TEST(A, B) {{ {body} }}").watched()
    assert re.findall(r"LEFT\((\w+)\)", watched) == [*"abcdeklmnopqr"]


def test_other_headers_are_for_one_side_and_an_edit_rebuilds(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    header = tmp_path / "checkout/paddle/phi/api/include/compat/ATen/ops/twice.h"
    header.parent.mkdir(parents=True)
    header.write_text("namespace at { inline int twice(int n) { return n + 1; } }")
    Path("a b.cpp").write_bytes(codecs.BOM_UTF8 + SMALL.replace("\n", "\r\n").encode())
    targets = [ck.Target("paddle", include="checkout"), "paddle"]
    assert "a wrong expectation" in str(ck.compare_gtest("a b.cpp", targets)[0])
    header.write_text("namespace at { inline int twice(int n) { return n * 2; } }")
    before = ck.compare_gtest("a b.cpp", targets)
    assert [each.aspects for each in before] == [["missing"], []]
    assert "wrong expectation" not in str(before)
    before.save("before.jsonl")
    assert ck.load("before.jsonl")[0].case.targets[0] == targets[0]
    flags = ["-t", "paddle,paddle", "--paddle-include", "checkout", "-o", "after.jsonl", "--json"]
    assert main(["compare", "a b.cpp", *flags]) == 0
    assert len(json.loads(capsys.readouterr().out)["tests"]) == 2
    (fixed,) = ck.changes("before.jsonl", "after.jsonl")["fixed"]
    assert fixed.labels == {"test": "A.Twice"}


def test_assertions_in_cells():
    x = "auto x = at::arange(5, at::TensorOptions());\n"
    cells = {
        x + "ASSERT_EQ(x.numel(), 5);": "same",
        x + "ASSERT_EQ(x.numel(), 5) << 1;\nreturn x;": "dtype",
        x + "ASSERT_EQ(x.scalar_type(), at::kLong);\nreturn 1;": "dtype",
        x + "EXPECT_EQ(x.numel(), 6);\nreturn 1;": "inconclusive",
        x + "ASSERT_EQ(x.numel(), 6);\nreturn 1;": "inconclusive",
        x + "ASSERT_EQ(x.narrow(0, 0, 1).numel(), 1);": "missing",
        x + "ASSERT_ANY_THROW(x.reshape({2}));": "same",
        x + "ASSERT_ANY_THROW(x.reshape({5}).reshape({2}));": "inconclusive",
        "EXPECT_GT(4, 0);\nEXPECT_GT(2 + 2, 0);\n// --- paddle\nEXPECT_GT(2 + 1, 0);": "value",
        "EXPECT_GT(2 + 2, 0); return 1;\n// --- paddle\n\nEXPECT_GT(+3, 0); return 1;": "value",
    }
    for result, wanted in zip(ck.compare_cpp_many(cells), cells.values()):
        result.expect(wanted)


def test_a_global_stream_and_a_checkout_as_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("paddle/common").mkdir(parents=True)
    Path("paddle/common/macros.h").write_text("#error newer than the wheel's")
    Path("t.cpp").write_text(
        '#include <fstream>\n#include "paddle/common/macros.h"\n'
        'static std::ofstream out("out.txt");\nTEST(A, B) { out << 7; }'
    )
    (result,) = ck.compare_gtest("t.cpp", PADDLES)
    result.expect("same")
    assert "include" not in str(result)
    assert not Path("out.txt").exists()


@pytest.mark.parametrize("landlock", ["1", "0"])
def test_a_result_at_an_absolute_path_is_compared_and_private(tmp_path, monkeypatch, landlock):
    monkeypatch.setenv("COMPATKIT_LANDLOCK", landlock)
    monkeypatch.setenv("RESULTS", str(tmp_path / "results"))
    (tmp_path / "results").mkdir()
    (tmp_path / "results/old.txt").write_text("mine")
    (tmp_path / "t.cpp").write_text(
        "#include <filesystem>\n#include <fstream>\n"
        'TEST(A, B) { std::string folder = getenv("RESULTS");\n'
        'std::filesystem::remove(folder + "/old.txt"); std::ofstream(folder + "/new.txt") << 7; }'
    )
    ck.shutdown()  # a worker reads the variable when it starts
    (result,) = ck.compare_gtest(tmp_path / "t.cpp", PADDLES)
    ck.shutdown()
    assert any(name.endswith("new.txt") for name in result.expect("same")[1].files)
    assert {p.name: p.read_text() for p in tmp_path.glob("results/*")} == {"old.txt": "mine"}


def test_a_global_that_is_left_out_may_have_had_side_effects(tmp_path):
    (tmp_path / "t.cpp").write_text(
        "static int mode = 0;\nstatic bool is_set = (mode = at::no_such_function());\n"
        "TEST(A, B) { EXPECT_GE(mode, 0); }"
    )
    (result,) = ck.compare_gtest(tmp_path / "t.cpp", PADDLES)
    assert "the global is_set" in str(result.expect("inconclusive"))


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("static Guard guard(true);", "global"),
        ("Guard guard;", "global"),
        ("const auto options = at::dtype(kind);", "global"),
        ("const auto kind = at::kFloat8;", ""),
        ("COMMON_DECLARE_bool(flag);", ""),
        ("extern Param param;", ""),
        ("Tensor make(Name name); int f() { make(1); }", "function"),
        ("struct A { Guard guard{true}; };", "field"),
        ("struct A { A(Name name) {} };", "method"),
    ],
)
def test_kinds_of_declarations(text, kind):
    outline = Outline(text + "\nTEST(A, B) {}")
    assert outline.kind(outline.declarations[0]) == kind


def test_a_cell_of_tests():
    shell = InteractiveShell.instance()
    shell.run_line_magic("load_ext", "compatkit")
    results = shell.run_cell_magic(
        "compare_cpp", "paddle paddle --expect same", SMALL.replace("at::twice(2)", "2 + 2")
    )
    assert [each.labels["test"] for each in results] == ["A.Twice", "A.Ones"]


def test_without_googletest_it_says_what_to_install(tmp_path, monkeypatch):
    (tmp_path / "t.cpp").write_text(SMALL)
    real = toolchain._ask
    monkeypatch.setattr(toolchain, "_ask", lambda c, s: "x" if "gtest" in c[-1] else real(c, s))
    results = [*ck.compare_gtest(tmp_path / "t.cpp", PADDLES), ck.compare_cpp("FAIL();", PADDLES)]
    assert len(results) == 3
    assert all("libgtest-dev" in str(each.expect("inconclusive")) for each in results)


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (None, {}, "cannot read"),
        ("int f() { return 1; }", {}, "found no test"),
        (SMALL, {"include": "nowhere"}, "nowhere is none"),
        (SMALL, {"sources": ["none.cpp"]}, "cannot read"),
        (SMALL, {"targets": ["paddle", ck.Target("paddle", include="nowhere")]}, "is none"),
        (SMALL, {"grad": True}, "does not apply"),
    ],
)
def test_bad_input(text, options, words, tmp_path):
    if text:
        (tmp_path / "t.cpp").write_text(text)
    with pytest.raises(ck.UsageError, match=words):
        ck.compare_gtest(tmp_path / "t.cpp", **{"targets": PADDLES, **options})


def test_a_file_that_is_cut_short_is_never_same(tmp_path):
    (tmp_path / "t.cpp").write_text(SMALL + "TEST(A, Cut) { f(")
    results = ck.compare_gtest(tmp_path / "t.cpp", PADDLES)
    assert [each.verdict for each in results] == ["inconclusive"] * 3


def test_cached_errors_go_with_the_code_that_read_them(tmp_path, monkeypatch):
    shutil.copytree(Path(build.__file__).parent, tmp_path / "cpp")
    monkeypatch.setattr(build, "__file__", str(tmp_path / "cpp" / "build.py"))
    tools = toolchain.find(ck.Target("paddle"))
    before = build.Builder(tools, None, None).key
    (tmp_path / "cpp" / "diagnostics.py").write_text("")
    assert build.Builder(tools, None, None).key != before


def test_a_cell_builds_with_a_checkouts_sources_and_returns_its_type_meta(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    compat = tmp_path / "checkout/paddle/phi/api/include/compat"
    (compat / "ATen/ops").mkdir(parents=True)
    (compat / "ATen/ops/meta.h").write_text(
        "#include <c10/core/ScalarType.h>\n"
        "namespace caffe2 { struct TypeMeta { c10::ScalarType toScalarType() const; }; }"
    )
    source = "#include <ATen/ops/meta.h>\n"
    source += "c10::ScalarType caffe2::TypeMeta::toScalarType() const {{ return c10::{}; }}"
    targets = ["torch", ck.Target("paddle", include="checkout")]
    sides = "return at::ones({1}).dtype();", targets, "return caffe2::TypeMeta();"
    ck.compare_cpp(*sides).expect("missing")
    for dtype, expected in [("kFloat", "same"), ("kLong", "dtype")]:
        (compat / "meta.cpp").write_text(source.format(dtype))
        ck.compare_cpp(*sides, sources=compat / "meta.cpp").expect(expected)
    with pytest.raises(ck.UsageError, match="absent.cpp is none"):
        ck.compare_cpp(*sides, sources="absent.cpp")
