"""The definitions that an exported test file starts with. They are copied, and never imported."""

import contextlib
import functools
import os
import subprocess
import sys
import unittest
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import paddle

ERRORS = (ValueError, IndexError, RuntimeError, AssertionError, OSError)
ANY_ERROR = (*ERRORS, TypeError, AttributeError, KeyError, ArithmeticError, NameError)


class Typed(NamedTuple):
    """An expected result that a plain array cannot describe: "bfloat16", say, or "ndarray"."""

    kind: str
    values: np.ndarray


class Sample(NamedTuple):
    """Random numbers: the deciles of torch's, or else their dtype and shape."""

    deciles: tuple[float, ...] = ()
    dtype: str = ""
    shape: tuple[int, ...] = ()


@contextlib.contextmanager
def static_guard() -> Iterator[None]:
    paddle.enable_static()
    try:
        with paddle.static.program_guard(paddle.static.Program(), paddle.static.Program()):
            yield
    finally:
        paddle.disable_static()


def run_static(compute: Callable[[], Any]) -> Any:
    """Builds a program of `compute`, runs it, and gives the result with tensors in it."""
    with static_guard():
        result = compute()
        values = [v for v in paddle.utils.flatten(result) if isinstance(v, paddle.pir.Value)]
        executor = paddle.static.Executor()
        executor.run(paddle.static.default_startup_program())
        arrays = iter(executor.run(fetch_list=values))

    def fetched(value: Any) -> Any:
        is_tensor = isinstance(value, paddle.pir.Value)
        return paddle.to_tensor(next(arrays)).astype(value.dtype) if is_tensor else value

    return paddle.utils.map_structure(fetched, result)


def load(model: Any, weights: dict[str, np.ndarray]) -> None:
    """Gives a model the weights that torch's had. They are in torch's layout."""
    layers = dict(model.named_sublayers(include_self=True))
    for name, values in weights.items():
        owner, _, role = name.rpartition(".")
        weight = getattr(layers[owner], role)
        values = values.T if isinstance(layers[owner], paddle.nn.Linear) else values
        with paddle.no_grad():
            paddle.assign(paddle.to_tensor(values.reshape(weight.shape), weight.dtype), weight)


def backward(result: Any) -> None:
    """Starts from uneven gradients, as ones would hide a misplaced one."""
    outputs = [each for each in paddle.utils.flatten(result) if paddle.is_tensor(each)]
    for position, output in enumerate(outputs):
        at = np.arange(int(np.prod(output.shape)))
        start = ((at * 7 + (at // 31) ** 2 + at // 31**2 + 3 * position) % 31 + 1) / 8
        start = start + 1j * start[::-1] if output.is_complex() else start
        if not output.stop_gradient and (output.is_floating_point() or output.is_complex()):
            given = paddle.to_tensor(start.reshape(output.shape)).astype(output.dtype)
            output.backward(given, retain_graph=True)


def isolated(test: Callable[[Any], None]) -> Callable[[Any], None]:
    """Runs a test that may crash, hang or damage memory in a process of its own."""

    @functools.wraps(test)
    def run(self: unittest.TestCase) -> None:
        if "ISOLATED_TEST" in os.environ:
            paddle.disable_signal_handler()
            return test(self)
        checks = {"LD_PRELOAD": "libc_malloc_debug.so.0", "MALLOC_CHECK_": "3"}  # glibc's
        command = [sys.executable, __file__, f"{type(self).__name__}.{test.__name__}"]
        environment = {**os.environ, **checks, "ISOLATED_TEST": "1"}
        ran = subprocess.run(command, env=environment, capture_output=True, timeout=60)
        self.assertEqual(ran.returncode, 0, ran.stderr.decode(errors="replace")[-2000:])

    return run


class LikeTorch(unittest.TestCase):
    """A test whose expected results are torch's."""

    def check(self, actual: Any, expected: Any, rtol: float = 1.3e-6, atol: float = 1e-5) -> None:
        """Checks the structure, the dtypes, the shapes and the values."""
        if isinstance(expected, np.ndarray):
            expected = Typed(expected.dtype.name, expected)
        if isinstance(expected, Sample) and not expected.deciles:
            self.values_of(actual, expected.dtype, list(expected.shape))
        elif isinstance(expected, Sample):
            values = actual.astype("float64").numpy()
            chance = 4 / np.sqrt(values.size)
            for at, decile in enumerate(expected.deciles, 1):
                rounding = atol + 1e-5 * abs(decile)
                self.assertLess(np.mean(values < decile - rounding), at / 10 + chance)
                self.assertGreater(np.mean(values <= decile + rounding), at / 10 - chance)
        elif isinstance(expected, Typed):
            values = self.values_of(actual, expected.kind, list(expected.values.shape))
            if expected.values.dtype.kind in "biu":
                np.testing.assert_array_equal(values, expected.values)
            else:
                np.testing.assert_allclose(values, expected.values, rtol, atol)
        elif isinstance(expected, dict):
            self.assertCountEqual(actual, expected)
            for key in expected:
                self.check(actual[key], expected[key], rtol, atol)
        elif isinstance(expected, (list, tuple)):
            self.assertIsInstance(actual, (list, tuple))
            self.assertEqual(len(actual), len(expected))
            for ours, theirs in zip(actual, expected):
                self.check(ours, theirs, rtol, atol)
        elif isinstance(expected, (float, complex)):
            self.assertIsInstance(actual, type(expected))
            np.testing.assert_allclose(actual, expected, rtol, atol)
        else:
            self.assertIs(type(actual), type(expected))
            self.assertEqual(actual, expected)

    def values_of(self, actual: Any, kind: str, shape: list[int]) -> Any:
        self.assertIsInstance(
            actual, (np.ndarray, np.generic) if kind == "ndarray" else paddle.Tensor
        )
        self.assertEqual(list(actual.shape), shape)
        if kind == "ndarray":
            return actual
        self.assertEqual(str(actual.dtype), f"paddle.{kind}")
        if 0 in shape:
            return np.zeros(shape)
        return (
            actual if kind in np.sctypeDict and kind != "bfloat16" else actual.astype("float32")
        ).numpy()
