"""The types of what a worker is sent and what it answers. docs/results.md describes the stored."""

from __future__ import annotations

from typing import Any, TypedDict

Json = dict[str, Any]
"""Plain data whose fields belong to one feature, such as a results file's header."""


class _Kind(TypedDict):
    kind: str


class Node(_Kind, total=False):
    """One value of a result. `kind` says which of the other fields it has."""

    value: Any
    # A tensor
    dtype: str
    shape: list[int]
    strides: list[int]
    offset: int
    device: str
    data: bytes
    digest: int
    """Stands for `data` that is too large to send."""
    requires_grad: bool
    sparse: str
    array: bool
    aliases: list[str]
    changed: bool | None
    # A container or an object
    container: str
    keys: list[str]
    items: list[Node]
    attributes: bool
    loose: bool
    """Its members are a framework's own affair, so they need not pair up."""
    # Anything else
    inert: bool
    """It holds no data: a function, a logger, an optimiser."""
    step: float
    """The last digit of a number that was read from text."""
    # Text: `value` has a `SLOT` for each of `values`
    values: list[Node]
    words: list[str]
    """The words of the text that the user's code spells out itself."""
    # A weight in a trace
    label: str
    drawn: bool


SLOT = "\ufffc"
NONE: Node = {"kind": "None", "value": None}


class _Weight(TypedDict):
    label: str
    drawn: bool
    value: Node
    grad: Node


class Weight(_Weight, total=False):
    """A parameter or buffer, in torch's layout."""

    start: str
    """`shared` if we chose its first values, `own` if the user's code did."""
    init: list[float]
    """The mean and standard deviation that the framework's initialiser gives it."""


class Start(TypedDict):
    """What an input held when `grad=True` marked it, by which a port's is recognised."""

    shape: list[int]
    range: float
    sum: float
    """With uneven weights."""
    is_mask: bool
    """Whether it holds just 0 and 1, or 0 and a very negative number."""


class Call(TypedDict):
    """What a framework was given in the call that it rejected."""

    name: str
    """Empty if the user's code raised the error. The tensors are then those of its variables."""
    tensors: list[str]
    """Their dtypes and lengths, those of a layer's weights included."""
    plain: list[str]
    """Its numbers and words."""


class _Error(TypedDict):
    type: str
    message: str
    traceback: str
    line: int | None
    sites: list[list[int]]
    """For each frame of the snippet, the line and column at which the failing expression ends."""
    kind: str
    in_snippet: bool


class Error(_Error, total=False):
    stack: list[list[Any]]
    """The file, line and column of each frame of the user's, in any file."""
    source: str
    """The failing line, if it is in another file than the snippet."""
    by: str
    """`framework`, `user` (a raise or an assert), `other` (any other code), or "" if unknown."""
    shapes: dict[str, list[int]]
    """Of the tensors that the failing line names."""
    call: Call
    misfit: bool
    """Whether the arguments of the call did not fit its signature."""
    repeats: bool
    """Whether its place may have been reached before, in a loop or an earlier call."""
    visits: list[dict[str, int]]
    """For each frame of `stack`, how often it reached each place that was watched."""
    making: list[str]
    made: list[str]
    """The variables that the failing statement was to make, and those that were finished."""
    order: list[list[int]]
    vague: str
    """For C++: a sort key for each site, and why a site may stand for several calls."""


PRINTED = "<printed>"
LATER = " from the result"
"""Ends the name of a gradient that is taken after the code's own `backward()`."""


class Setup(TypedDict, total=False):
    """How a run departs from a plain one. The judge asks for these, to settle a question."""

    salt: int
    """Other draws, addresses and uninitialised memory. Shared random numbers stay."""
    clock: bool
    """A made-up clock, which reads alike on every side."""
    precision: str
    """The dtype for all floats."""
    limits: str
    """With `precision`, the dtype whose epsilon and range the code is told, if it asks."""
    focus: list[int]
    """Send only a sample of a large tensor, which includes these positions."""
    watch: list[list[Any]]
    """Count the visits to these places of a `stack`, and see whose call fails."""
    dropped: bool
    """Keep the variables of the user's functions, and see whether the code reads a tensor."""
    order: list[int]
    """For each of the first draws, the position of the draw whose numbers it gets."""
    own_weights: list[str]
    """The weights that keep their framework's default initialiser."""
    own_draws: bool
    """Share no random numbers and no weights."""
    marks: str
    """How to make inputs differentiable: `leaves` (the default), `inner`, `given` or `none`."""
    outputs: list[str]
    """The variables to differentiate, or `PRINTED`, in code without a value. If empty, the last."""


class Request(TypedDict):
    code: str
    path: str | None
    inputs: Any
    grad: bool
    tf32: bool
    cuda_as_cpu: bool
    native: bool
    """Whether the name `paddle` is bound."""
    rewritten: bool
    """Whether any side of the case is hand-written."""
    tool: Json | None
    setup: Setup


class Job(TypedDict):
    cwd: str
    environment: dict[str, str | None]
    """The variables that the caller has set or removed since this process was started."""
    scratch: str
    """A folder, not yet made, for the files that the cases write."""
    requests: list[Request]
    """Without any, the job only asks for a check."""
    checks: bool
    """Whether to check, now and then and at the end, that the process is as it was."""
    careful: bool
    """Whether to check that after every case."""


class Hello(TypedDict, total=False):
    version: str
    python: str
    numpy: str
    gpu_build: bool
    pid: int
    unavailable: str


class Report(TypedDict, total=False):
    """The fields of an Observation that a worker fills in."""

    status: str
    result: Node
    variables: dict[str, Node]
    private: dict[str, Node]
    dropped: dict[str, Node]
    may_drop: bool
    last: str
    computed: bool
    touched: bool
    output: Node
    terminal: str
    files: dict[str, Node]
    tensors: dict[str, Node]
    weights: dict[str, Weight]
    grads: dict[str, Node]
    marked: list[str]
    starts: dict[str, Start]
    own_leaves: bool
    own_backward: bool
    bypassed: bool
    untracked: list[str]
    refused: list[str]
    error: Error
    grad_error: Error
    reason: str
    log: str
    printed: str
    warnings: list[str]
    random: bool
    draws: dict[str, int]
    first_draws: list[list[int]]
    reshuffles: list[int]
    idle_copies: bool
    clock: bool
    entropy: bool
    addresses: list[int]
    halves: list[str]
    as_arrays: list[str]
    used_gpu: bool
    downloaded: bool
    code: str
    extra: Any


class Step(TypedDict, total=False):
    """What a traced program had done when it reached a probe."""

    site: int
    taken: bool
    stop: str
    kept: int
    stack: list[tuple[str, int]]
    changes: list[tuple[int, str, Node]]
    """A frame's depth (-1 for modules' weights), a name, and its new value."""
    value: Node


class Message(TypedDict, total=False):
    """What a worker sends during a job."""

    phase: str
    """A death from now on is not the snippet's doing; "" takes that back."""
    steps: list[Step]
    report: Report
    clean: bool
    """Whether the cases since the last such message left the process as it was."""
    just_the_last: bool
    """If they did not: whether it is known that only the last of them changed it."""


InputNode = dict[str, Any]
"""One input value; `kind` says which, and so what other keys it has."""


class InputStep(TypedDict):
    """One statement of the program that rebuilds functions, classes, objects and layers."""

    kind: str
    """`framework` and `layer` use torch's API, `code` is the user's, and `data` is neither."""
    subject: str
    """The variable whose object it makes or completes."""
    input: str
    """The input for whose sake it is there."""
    code: str
    values: dict[str, InputNode]
    """The data that `code` reads, by name."""


class _Data(TypedDict):
    values: dict[str, InputNode]
    storages: list[bytes]


class Inputs(_Data, total=False):
    steps: list[InputStep]
    """They run first. A value of the kind `built` is an expression in their variables."""
    modules: dict[str, Any]
    """What the user's modules that the steps import held in the caller's process."""


THROWS = " throws"
"""Ends the name of a value that says whether a statement threw."""


class Failure(TypedDict):
    place: str
    message: str
    fatal: bool


class Origin(TypedDict):
    """Where in a statement an exception came from."""

    helpers: list[tuple[str, int, int]]
    """The calls inside the user's own functions that led there, by file, line and column."""
    callee: str | None
    """The function that the statement called; None if it calls that more than once."""
    is_one_call: bool


class Checks(TypedDict, total=False):
    """An observation's `extra`, where the code has assertions."""

    failures: list[Failure]
    is_test: bool
    count: int
    """Of the operands and statements that assertions looked at."""
    branched: list[str]
    """The names of the values that were seen under an #if."""
    origins: dict[str, Origin]
    """For each statement that threw, by the name of its value."""
    after_a_throw: list[str]
    """The names of the texts and integers that may come from an exception's message."""
    skipped: str
    lacks: int
    """The number of the first gap in the build that was reached."""
    tests: list[Any]
    """Each test's name, file and line."""
