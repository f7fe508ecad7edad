"""torch's global settings."""

from . import remedy


@remedy("backends.cudnn backends.cuda.matmul", kind="missing", always=True)
class Backend:
    """Paddle takes these settings from its FLAGS variables, so here they change nothing."""

    enabled, benchmark, deterministic, allow_tf32 = True, False, False, True
