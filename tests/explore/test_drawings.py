"""`plot` and `memory`."""

import base64
import io
import re

import numpy as np
import pytest
from matplotlib.image import imread

import compatkit as ck

F = "torch.nn.functional"


def pixels(drawn):
    (data,) = re.findall(r'src="data:image/png;base64,([^"]+)"', drawn._repr_html_())
    return imread(io.BytesIO(base64.b64decode(data)))


def parted(drawn, path="result"):
    curves = drawn.curves[path]
    return curves.points[curves.apart["paddle"]].tolist()


def test_a_plot_says_where_the_sides_part():
    floor = ck.plot(f"{F}.log_softmax(x, 0)", x=(-100, 0)).expect("value")
    assert parted(floor) == np.arange(-100, -64, 0.25).tolist()
    assert "paddle parts from torch for x from -100 to -64.25. At x = -100 the" in str(floor)
    assert "below the maximum at 64" in str(floor).split("\n")[1] and "where:" not in str(floor)
    page = floor._repr_html_()
    assert re.search(r'alt="[^"]*from -100 to -64.25', page) and len(page) < 150_000
    assert page == ck.plot(f"{F}.log_softmax(x, 0)", x=(-100, 0))._repr_html_()


def test_the_band_is_drawn_where_they_part():
    def band(condition):
        image = pixels(ck.plot("x * 0", paddle=f"({condition}).astype('float32')", x=(0, 1)))
        tinted = ((image[..., 0] > image[..., 2] + 0.1) & (image[..., 3] > 0)).mean(0) > 0.4
        return np.flatnonzero(tinted) / len(tinted)

    left, right = band("x < 0.25"), band("x > 0.75")
    assert left.max() < 0.5 < right.min() and len(left) == pytest.approx(len(right), rel=0.1)


def test_only_the_judge_says_that_curves_part():
    code, shifted = "x * 2", "x * 2 + 0.001"
    assert "at every point" in str(ck.plot(code, paddle=shifted, x=(0, 1)).expect("value"))
    allowed = ck.plot(code, paddle=shifted, x=(0, 1), atol=0.01).expect("same")
    assert not allowed.curves["result"].apart and "parts" not in str(allowed)
    assert ck.plot("no_such_name(x)", x=(0, 1)).verdict == "inconclusive"


def test_nan_infinity_integers_and_gradients():
    ck.plot(f"{F}.relu(x)", x=(-2, 2)).expect("same")
    relu = ck.plot(f"{F}.relu(x)", x=(-2, 2), special=True).expect("value")
    assert np.isnan(parted(relu)).all() and "at x = nan" in str(relu)
    assert parted(ck.plot("x.clamp(min=0)", x=(-2, 2), special=True)) == [np.inf]
    root = ck.plot("x.pow(0.5)", x=range(5)).expect("value", "dtype")
    assert parted(root) == [0, 2, 3, 4] and "dtype: float32 in torch, int64 in paddle" in str(root)
    leaky = ck.plot(f"{F}.leaky_relu(x, 0.25)", x=(-1.3, 2.1), grad=True).expect("grad")
    assert parted(leaky, "grad of x") == [0]
    assert set(leaky.curves["grad of x"].values["torch"]) == {0.25, 1}


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
@pytest.mark.parametrize(
    ("code", "options"),
    [
        ("x * np.nan", {"x": [np.nan]}),
        ("x > 0", {"x": (0, 255), "dtype": "uint8", "paddle": "x > 7"}),
        ("x.exp() * x.sign()", {"x": (-800, 800), "dtype": "float64", "numpy": "np.exp(x)"}),
        ("x + 0", {"x": (0, 1), "dtype": "bfloat16", "paddle": "x.flip(0)"}),
        ("x.narrow_copy(0, 0, 3)", {"x": [1, 2, 3]}),
        ("x + 0", {"x": (0, 1, 1e-3 / 9), "paddle": "(x * 1e4).sin()"}),
    ],
)
def test_odd_curves_are_drawn(code, options):
    drawn = ck.plot(code, **options)
    assert pixels(drawn).std() > 0 and len(drawn._repr_html_()) < 150_000
    assert str(drawn).split("\n")[0][2:].startswith(drawn.verdict)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ck.plot("x"), "one name"),
        (lambda: ck.plot("x + y", x=(0, 1), y=2), "other values go in inputs="),
        (lambda: ck.plot("y", x=(0, 1)), "does not use the name 'x'"),
        (lambda: ck.plot("x", x=(1, 0)), "must rise"),
        (lambda: ck.plot("x", x="wide"), "must be \\(low, high\\)"),
        (lambda: ck.plot("x", x=range(10**12)), "10,000 points"),
        (lambda: ck.plot("x", x=(-1, 1), dtype="uint8"), "uint8 cannot hold -1"),
        (lambda: ck.plot("x", x=(0, 1), dtype="flot"), "unknown dtype"),
        (lambda: ck.plot("x.sum()", x=(0, 1)), "one real number for each"),
        (lambda: ck.memory("x", x="wide"), "must be a shape"),
        (lambda: ck.memory("x.shape", x=3), "must end in the tensor"),
    ],
)
def test_what_the_drawings_refuse(call, words):
    with pytest.raises(ck.UsageError, match=words):
        call()


def boxes(drawn):
    """For each side, the marked places and the element that is drawn on each."""
    sides = re.split(r"<b>(?:torch|paddle):</b>", drawn._repr_html_())[1:]
    found = r">(▸?\d+)<br><span[^>]*><b>[^<]*</b></span><br>([^<]+)<"
    return [dict(re.findall(found, side)) for side in sides]


def test_a_view_is_drawn_where_each_side_put_it():
    drawn = ck.memory("x[1:].narrow(1, 2, 2)", x=(3, 5)).expect("value")
    assert boxes(drawn) == [
        {"▸7": "[0,0]", "8": "[0,1]", "12": "[1,0]", "13": "[1,1]"},
        {"▸2": "[0,0]", "3": "[0,1]", "7": "[1,0]", "8": "[1,1]"},
    ]
    assert "paddle: float32[2, 2], a view of x: offset 2, strides [5, 1]" in str(drawn)
    turned = ck.memory("x.t()", x=(2, 2), numpy="x.T").expect("same")
    assert [side["result"].places.tolist() for side in turned.layouts.values()] == [
        [[0, 2], [1, 3]]
    ] * 3


def test_a_copy_is_shown_as_a_copy():
    assert "torch: float32[2], the whole of y:" in str(ck.memory("y = x[1:].clone()\ny", x=3))
    drawn = ck.memory("x.expand(2, 3)", x=3).expect("same", "alias")
    assert "torch: float32[2, 3], a view of x: offset 0, strides [0, 1]" in str(drawn)
    assert "paddle: float32[2, 3], a copy" in str(drawn) and "note, alias" in str(drawn)
    view, copy = boxes(drawn)
    assert len(view) == 3 and "[0,2]<br>[1,2]" in drawn._repr_html_() and len(copy) == 6
    assert drawn._repr_html_().count("dashed") == 6
    ck.memory("x.expand(2, 3)", x=3, strict=True).expect("alias")


def test_memory_with_errors_no_layout_and_many_large_views():
    assert "paddle: raises" in str(ck.memory("x.narrow_copy(0, 0, 1)", x=3).expect("missing"))
    static = ck.memory("x[1:]", ["torch", "paddle:static"], x=3)
    assert "no offset or strides" in str(static) and not static.layouts["paddle:static"]
    assert "no elements" in str(ck.memory("x[:0]", x=3))
    many = ck.memory("{f'<i>{n}': x[n * 5 :] for n in range(8)}", x=(40, 50))
    page = many._repr_html_()
    assert len(page) < 150_000 and "<i>" not in page and "▸1250" in page and "2 more" in page


def test_points_that_lie_close_are_told_apart():
    points = [1.0, 1.0000001, 1.0000002, 1.0000004]
    drawn = ck.plot("x * 1", x=points, paddle="paddle.where(x == x[1], x * 2, x)")
    assert "from 1 to 1.0000004" in str(drawn) and "at x = 1.0000001." in str(drawn)


def test_memory_is_read_in_one_dtype_and_named_for_its_owner():
    bits = ck.memory("x.view(torch.int32)[1:3]", x=(4,)).layouts["torch"]["result"]
    assert [bits.values[at] for at in range(4)] == np.arange(4, dtype="f").view("i").tolist()
    assert ck.memory("y = x.expand(3, 4)\ny[0]", x=(4,)).layouts["torch"]["result"].base == "x"
