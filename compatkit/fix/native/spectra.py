"""Spells Fourier transforms and window functions in Paddle's own words."""

from __future__ import annotations

from .writing import call, negated, spelling


def _listed(dim: str | None) -> str | None:
    return f"[{dim}]" if dim and dim.lstrip("-").isdigit() else dim


@spelling("fft.{fft,ifft,rfft,irfft,hfft,ihfft}n")
def transformed(
    name: str, input: str, s: str | None = None, dim: str | None = None, norm: str | None = None
) -> str:
    """Paddle takes the dimensions only as a list, and just two of them in a 2-D transform."""
    return call(f"paddle.fft.{name}n", input, s=_listed(s), axes=_listed(dim), norm=norm)


@spelling("fft.{fft,ifft,rfft,irfft,hfft,ihfft}2")
def transformed_in_2d(
    name: str, input: str, s: str | None = None, dim: str = "(-2, -1)", norm: str | None = None
) -> str:
    """Paddle's 2-D transforms take exactly two dimensions, and torch's any number."""
    return str(transformed(name, input, s, dim, norm))


@spelling("fft.{fftshift,ifftshift}")
def shifted_spectrum(name: str, input: str, dim: str) -> str:
    """Paddle's shift of a spectrum fails along a single dimension."""
    half = f"{input}.shape[{dim}] // 2"
    return call("paddle.roll", input, half if name == "fftshift" else f"-({half})", dim)


_WINDOW_OPTIONS = {
    "exponential": {"center": "None", "tau": "1.0"},
    "gaussian": {"std": "1.0"},
    "general_cosine": {"a": ""},
    "general_hamming": {"alpha": "0.54"},
    "kaiser": {"beta": "12.0"},
}


@spelling(
    "signal.windows.{bartlett,blackman,cosine,hamming,hann,nuttall}"
    " signal.windows.{exponential,gaussian,general_cosine,general_hamming,kaiser}",
    "missing",
)
def window(
    name: str, M: str, *, sym: str = "True", dtype: str = "None", **given: str
) -> str | None:
    """Paddle has the windows in `audio.functional`, periodic and in float64 unless told."""
    options = _WINDOW_OPTIONS.get(name, {})
    if given.keys() - options.keys():
        return None
    kind = f'("{name}", {", ".join((options | given).values())})' if options else f'"{name}"'
    dtype = "paddle.get_default_dtype()" if dtype == "None" else dtype
    return call("paddle.audio.functional.get_window", kind, M, fftbins=negated(sym), dtype=dtype)
