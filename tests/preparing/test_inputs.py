"""`inputs=`: every dtype and layout, there and back, bit for bit."""

import subprocess
import sys

import ml_dtypes  # noqa: F401 (registers the dtypes by name)
import numpy as np
import pytest

import compatkit as ck
from compatkit.preparing.make import make_case, make_cases

DTYPES = [*ck.DTYPES, "uint16", "uint32", "uint64", "float8_e4m3fn", "float8_e5m2"]
LAYOUTS = {
    "whole": lambda a: a,
    "offset": lambda a: a[1:],
    "stepped": lambda a: a[1::2, ::2],
    "transposed": lambda a: a.T,
    "broadcast": lambda a: np.broadcast_to(a[1], (2, 6)),
    "0-d": lambda a: a[1, 2, ...],
}


@pytest.mark.parametrize("dtype", DTYPES)
def test_bits_and_layout_survive(dtype):
    size = np.dtype(str(dtype)).itemsize
    bits = np.random.default_rng(0).integers(0, 2 if dtype == "bool" else 256, 24 * size, "uint8")
    base = bits.view(str(dtype)).reshape(4, 6)
    views = [layout(base) for layout in LAYOUTS.values()]
    result = ck.compare("views", inputs={"views": views}).expect()
    for seen in result.observations:
        for sent, back, node in zip(views, seen.value, seen.result["items"], strict=True):
            assert (back.dtype, back.shape, back.strides) == (sent.dtype, sent.shape, sent.strides)
            assert back.tobytes() == sent.tobytes()
            assert node["offset"] * size == sent.ctypes.data - base.ctypes.data


def test_an_offset_input_shows_the_narrow_fault():
    view = np.arange(6)[2:]
    ck.compare("x.narrow(0, 0, 2)", inputs={"x": view}).expect("value")
    ck.compare("x.narrow(0, 0, 2)", inputs={"x": view.copy()}).expect()


def test_views_of_one_array_stay_joined_and_the_callers_is_untouched():
    base = np.zeros(4, "float32")
    result = ck.compare("tail.fill_(1)\nbase", inputs={"base": base, "tail": base[2:]}).expect()
    assert result["paddle"].value.tolist() == [0, 0, 1, 1] and not base.any()


@pytest.mark.parametrize(
    "array",
    [np.arange(4)[::-1], np.arange(4, dtype=">i4"), np.zeros((0, 3)), np.ones(()), np.eye(2)[:0]],
)
def test_awkward_arrays_keep_their_values(array):
    back = ck.compare("x", inputs={"x": array}).expect()["paddle"].value
    assert back.shape == array.shape and back.tolist() == array.tolist()


def test_plain_values():
    value = {"a": [1, 2.5, None, True], 3: ("é", b"b", 1j)}
    assert ck.compare("v['a'], v[3]", inputs={"v": value})["paddle"].value == tuple(value.values())
    inputs = {"d": np.float16, "n": np.int64(3), "part": slice(1, None)}
    assert ck.compare("torch.ones(n, dtype=d)[part]", inputs=inputs).expect()[1].value.shape == (2,)
    ck.compare("torch.from_numpy(a)", inputs={"a": np.ones(2)}).expect()


def test_inputs_over_the_limit_are_refused():
    with pytest.raises(ck.UsageError, match="256 MiB"):
        ck.compare("x", inputs={"x": np.zeros(300 * 2**20, "uint8")})


FROM_A_FRAMEWORK = """
import compatkit as ck, {0} as lib
view = lib.arange(12.).reshape(3, 4).to(lib.bfloat16)[1:, ::2]
leaf = lib.ones(2, requires_grad=True)
inputs = dict(x=view, leaf=leaf, d=lib.int8, z=lib.tensor([1 + 2j]).conj())
seen = ck.compare("x, leaf.requires_grad, d, z", inputs=inputs).expect()[1]
assert seen.value[0].tolist() == [[4, 6], [8, 10]] and seen.value[0].dtype.name == "bfloat16"
assert (seen.result["items"][0]["offset"], seen.result["items"][0]["strides"]) == (4, [4, 2])
assert seen.value[1:3] == (True, "int8") and seen.value[3] == 1 - 2j
"""


@pytest.mark.parametrize("framework", ["torch", "paddle"])
def test_tensors_of_either_framework(framework):
    subprocess.run([sys.executable, "-c", FROM_A_FRAMEWORK.format(framework)], check=True)


def test_a_batch_packs_its_inputs_once():
    first, second = make_cases(["x", "x + 1"], inputs={"x": np.arange(3)})
    assert first.inputs is second.inputs
    assert first == make_case("x", inputs={"x": np.arange(3)})
