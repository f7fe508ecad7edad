"""Drawings of large results, and the words beside them."""

import base64
import io
import re
import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

import compatkit as ck
from compatkit.views import figures
from compatkit.views.curves import outline
from compatkit.views.markup import COLOURS

F = "import torch.nn.functional as F\n"
STRIPES = F + "F.interpolate(torch.rand(1, 3, 16, 16), scale_factor=2.05)"
FLOOR = F + "F.log_softmax(torch.linspace(0, 120, 200), 0)"
LOSSES = "[1 / (1 + i) + (i >= {}) * 0.1 for i in range(30)]"


def edited(shape, edit, start="np.zeros({}, 'float32')"):
    """Paddle's side has `edit` done to the array `x`."""
    code = f"x = {start.format(shape)}\n%s\n%s.tensor(x)"
    return ck.compare(code % ("", "torch"), paddle=code % (edit, "paddle"))


def images(result):
    """Each drawing's alt text and RGBA pixels."""
    found = re.findall(r'<img src="data:image/png;base64,(.*?)" alt="(.*?)"', result._repr_html_())
    opened = ((alt, Image.open(io.BytesIO(base64.b64decode(data)))) for data, alt in found)
    return [(alt, np.asarray(image.convert("RGBA")).astype(int)) for alt, image in opened]


def pixels_of(colour, pixels):
    """How many are near `colour`, leaving out the colour bar and the legend."""
    return (np.abs(pixels[:434, :-162] - (*colour, 255)).max(2) < 24).sum()


def where(result):
    return re.findall(r"where: result differs (.*)", str(result))


@pytest.mark.parametrize(
    ("shape", "edit", "words"),
    [
        ((2, 4, 9, 9), "x[:, 2] = 1", "only in channel 2"),
        ((2, 4, 9, 9), "x[1, :, 3:6] = 1", "only at index 1 along dimension 0, in rows 3 to 5"),
        ((9, 9, 3), "x[..., 1] = 1", "only in channel 1"),
        ((12, 12), "x += 1; x[1:-1, 1:-1] = 0", "only on the border"),
        ((12, 12), "x += 1; x[1:-1, 1:-1] = 0; x[6, 6] = 1", None),
        ((12, 12), "x[3] = x[:, 5] = 1", "only in stripes, in row 3 and in column 5"),
        ((12, 12), "x[3] = x[:, 5] = x[8, 8] = 1", None),
        ((12, 12), "x += np.triu(x + 1, 1)", "only above the diagonal"),
        ((12, 12), "x[:11, 1:] = 1", "only in rows 0 to 10, from column 1 on"),
        ((12, 12), "x += np.eye(12)", "only on the diagonal"),
        ((40,), "x[7:] = 1", "from index 7 on"),
        ((40,), "x[7:] = 1; x[20] = 0", None),
        ((40,), "x[1::4] = 1", "only at indices 1, 5, 9, … 37"),
        ((40,), "x[[1, 2, 4, 8, 16, 32, 33]] = np.nan", "exactly where paddle is NaN"),
        ((40,), "x += 1", None),
    ],
)
def test_where_is_said_only_when_it_is_true_of_every_element(shape, edit, words):
    assert where(edited(shape, edit)) == ([words] if words else [])


def test_an_image_is_drawn_as_one_with_its_stripes():
    result = ck.compare(STRIPES)
    assert where(result)[0].startswith("only in stripes, in rows 2, 4, 6, … 30")
    (sides, _), (gap, pixels) = images(result)
    assert sides.startswith("Images of result[0, :, :, :]") and "differs" in gap
    solid = pixels[108:428, 120:440, 3][5::10, 5::10] > 200
    differs = result["torch"].value[0] != result["paddle"].value[0]
    assert np.array_equal(solid, differs.any(0))


def test_a_floor_is_explained_first_and_drawn_as_curves():
    result = ck.compare(FLOOR)
    assert "below the maximum at 64" in str(result).split("\n")[1]
    assert images(result)[0][0].endswith("in torch and paddle, by index along dimension 0")
    assert "ck.slices" not in str(result) and result._repr_html_().count("ck.slices") == 1
    assert where(ck.compare(F + "F.log_softmax(torch.randn(20, 50) * 30, 1)")) == [
        "only where torch is below -64"
    ]


@pytest.mark.parametrize("item", ["{}", "torch.tensor({})"])
def test_a_list_of_losses_is_one_value(item):
    code = f"[{item.format('1 / (1 + i) + (i >= %d) * 0.1')} for i in range(30)]"
    result = ck.compare(code % 99, paddle=(code % 7).replace("torch", "paddle"))
    assert where(result) == ["in 23 of 30 items, from index 7 on"]
    assert str(result).count("value: ") == 1 and "0.225*" in str(result)
    assert images(result)[0][0].endswith("by index in the list")


@pytest.mark.parametrize(
    ("value", "colour"),
    [("1", (253, 231, 37)), ("np.nan", (255, 159, 220)), ("-np.inf", (0, 0, 0))],
)
def test_a_lone_element_survives_in_a_heat_map(value, colour):
    (_, sides), (_, gap) = images(edited((900, 1100), f"x[457, 613] = {value}"))
    assert pixels_of(colour, sides[:, 458:]) and not pixels_of(colour, sides[:, :598])
    assert pixels_of({"1": (196, 18, 47), "-np.inf": (255, 255, 255)}.get(value, colour), gap)


def test_a_lone_element_survives_in_a_curve():
    ((_, pixels),) = images(edited((100_000,), "x[54_321] = 1"))
    assert pixels_of((213, 94, 0), pixels[90:200]) > 50
    ours = np.linspace(0, 1, 100_000)
    theirs = ours.copy()
    theirs[50_001:50_005] = np.nan, np.inf, -np.inf, 7
    kept = outline({"a": ours, "b": theirs}, {}).points
    assert {50_001, 50_002, 50_003, 50_004} < set(kept) and len(kept) < 1000


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "complex64"])
def test_every_dtype_is_drawn(dtype):
    assert len(images(edited((3, 9, 9), "x[1, 2] = 1", f"np.zeros({{}}, '{dtype}')"))) == 2


def test_noise_stays_small_and_redraws_to_the_same_bytes_whatever_the_settings(tmp_path):
    code = "[torch.rand(3, 224, 224) ** {} for _ in range(5)]"
    result = ck.compare(
        code.format(1),
        paddle=code.format(2).replace("torch.rand(3, 224, 224)", "paddle.rand([3, 224, 224])"),
    )
    with matplotlib.rc_context({"font.size": 30, "image.origin": "lower"}):
        html = result._repr_html_()
        assert matplotlib.rcParams["font.size"] == 30
    assert "<img" in html and len(html.encode()) < 150_000
    ck.Results([result]).save(tmp_path / "saved.jsonl")
    script = (
        "import sys, compatkit as ck\n"
        "result = ck.load('saved.jsonl')[0]\n"
        "str(result)\n"
        "assert 'matplotlib' not in sys.modules\n"
        "sys.stdout.buffer.write(result._repr_html_().encode())\n"
        "assert 'matplotlib.pyplot' not in sys.modules"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).decode() == html


def test_each_candidate_and_the_reference_show_the_element_named_for_it():
    code = "x = np.arange(900.).reshape(30, 30)\n{}\n{}(x)"
    result = ck.compare(
        code.format("", "torch.tensor"),
        paddle=code.format("x[2, 3] = -1", "paddle.tensor"),
        numpy=code.format("x[25, 26] = -2", "np.array"),
    )
    assert set(re.findall(r"(\S+)\*", str(result))) == {"63.0", "776.0", "-1.0", "-2.0"}
    assert len(images(result)) == 3


def test_silent_and_raising_differences_have_the_colours_of_the_legend():
    silent = ck.compare("torch.arange(6.)[2:].narrow(0, 0, 2)")
    loud = ck.compare("torch.ones(2).repeat_interleave(0)")
    copy = ck.compare("x = torch.ones(3)\nx.expand(2, 3)", strict=True)
    for result, kind, glyph in (
        (silent, "differs", "≠"),
        (loud, "loud", "!"),
        (copy, "differs", "≠"),
    ):
        assert re.search(r"background-color:(.*?);", result._repr_html_())[1] == COLOURS[kind]
        assert str(result).startswith(f"{glyph} differs")
    shown, _, folded = silent._repr_html_().partition("<details>")
    assert not re.search(r"rtol|\.fix", shown + str(silent))
    assert "rtol 1.3e-06" in folded and ".fix()" in folded


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("torch.arange(20.).reshape(4, 5).narrow(0, 1, 2).narrow(1, 2, 2)", "view's own offset"),
        ("x = torch.ones(2).mean()\ntorch.ones(2).repeat_interleave(0)", "rejects 0 repeats"),
        ("torch.arange(6.)[2:].narrow(0, 0, 2).mean()", "view's own offset"),
        ("torch.arange(6).narrow(0, 0, 2)", None),
        ("torch.arange(6).narrow(0, 0, 2)[torch.tensor([7])]", None),
        ("torch.ones(2, dtype=torch.int32).split(1)[0] + torch.tensor([1])", "promotion"),
        ("torch.tensor([True]).sign()", None),
        ("torch.rand(3, 4).max(1)[0]", "also returns the indices"),
        ("bool(torch.tensor(-1.0))", "greater than zero"),
        ("torch.zeros(2, 0).argmax(1)", None),
        ("torch.nn.functional.cross_entropy(torch.ones(2, 2), torch.tensor([1, -100]))", "ignored"),
        ("torch.nn.functional.log_softmax(torch.ones(2, dtype=torch.float16), 0)", "no CPU kernel"),
    ],
)
def test_a_cause_is_named_only_where_a_finding_fits(code, cause):
    found = re.findall("possible cause: (.*)", str(ck.compare(code)))
    assert [cause in each for each in found] == [True] if cause else not found


def test_slices_refuses_what_has_none():
    with pytest.raises(ck.UsageError, match="no tensor to slice"):
        ck.slices(ck.compare("torch.ones(2).sum()"))
    with pytest.raises(ck.UsageError, match="not a str"):
        ck.slices("torch.ones(2)")


@pytest.fixture
def drawn(monkeypatch):
    """Gives the matplotlib figures that a report draws."""

    def figures_of(report):
        made = []

        def image(draw, *_):
            made.append(Figure())
            draw(made[-1])
            return ""

        monkeypatch.setattr(figures, "image", image)
        report._repr_html_()
        return made

    return figures_of


@pytest.mark.parametrize(
    ("code", "across", "up"),
    [
        (f"losses = {LOSSES.format(7)}\nlosses", "index in the list", "losses"),
        (f"losses = {LOSSES.format(7)}", "index in the list", "losses"),
        ("x = torch.ones(1, 40, 1)\nx * 2", "index along dimension 1", "x * 2"),
        ("x = torch.ones(40)\n1, (2, x.exp())", "index along dimension 0", "x.exp()"),
        ("x = [torch.ones(40)]\nx + x", "index along dimension 0", "(x + x)[0]"),
        ("x = [torch.ones(40)]\n*x, 1", "index along dimension 0", "((*x, 1))[0]"),
    ],
)
def test_a_curves_axes_say_what_they_show(drawn, code, across, up):
    (axes,) = drawn(ck.compare(code))[0].axes
    assert (axes.get_xlabel(), axes.get_ylabel()) == (across, up)


def test_a_plots_axes_name_its_input_and_its_expression(drawn):
    value, gradient = drawn(ck.plot("torch.nn.functional.softplus(t)", t=(0, 1), grad=True))[0].axes
    assert value.get_title("left") == "torch.nn.functional.softplus(t)"
    assert (gradient.get_xlabel(), gradient.get_ylabel()) == ("t", "gradient for t")


def test_a_heat_maps_axes_name_their_dimensions(drawn):
    sides, gap = drawn(edited((2, 12, 1, 9), "x[1, 3] = 1"))
    assert [text.get_text() for text in sides.texts] == ["torch.tensor(x)"]
    for axes in (sides.axes[0], gap.axes[0]):
        assert axes.get_ylabel() == "index along dimension 1"
        assert axes.get_xlabel() == "index along dimension 3"


def test_notes_that_every_layer_has_take_one_short_line_and_a_closed_fold():
    code = "x = torch.ones(250)\ntorch.nn.Embedding(1000, 250)(torch.arange(2)) * x"
    result = ck.compare(code, grad=True).expect("init")
    last = "notes: init differs, shared weights, gradients weighted unevenly"
    assert str(result).endswith(last) and str(result).count("init") == 1
    before, _, fold = result._repr_html_().rpartition("<details>")
    for words in ("standard deviation of 1 in torch and 0.04", "same weights", "0.125, 1, 1.875"):
        assert words in fold and words not in before


def test_slices_is_advised_only_under_a_comparison_that_it_takes():
    assert "%%compare -o r" in ck.compare(FLOOR)._repr_html_()
    for report in (ck.compare(LOSSES.format(7)), ck.trace(FLOOR), ck.sweep(FLOOR + "*{n}", n=[1])):
        assert "ck.slices" not in report._repr_html_()


@pytest.mark.parametrize(
    ("text", "shown"),
    [("ab cd", "ab\ncd"), ("a bcd e", "a bc\nd e"), ("abcdefghi", "abc…\n…ghi")],
)
def test_a_caption_takes_two_lines_and_repeats_nothing(text, shown):
    assert figures.caption(text, 4) == shown
