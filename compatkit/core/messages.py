"""Declares what a worker is asked to run, and the values and errors that it reports.

Values, weights, errors, inputs and checks are stored in results files, so the names of their fields
are a format. Workers run on Python 3.9, where a type's required fields need a base class.
"""

from __future__ import annotations

from typing import Any, TypedDict

Json = dict[str, Any]
"""Plain data whose fields belong to one feature, such as a results file's header."""


class _Kind(TypedDict):
    kind: str
    """`tensor`, `sequence`, `dict`, `text`, or one that has only a `value`, such as `int`."""


class Node(_Kind, total=False):
    """One value of a result. `kind` says which of the other fields it has."""

    value: Any
    """The number, text or name, for every kind but tensors and containers."""
    # A tensor
    dtype: str
    """A key of `wire.ITEMSIZE`."""
    shape: list[int]
    """The length of each axis."""
    strides: list[int]
    """The distance between neighbours along each axis, in elements."""
    offset: int
    """Where the first element is in its memory, in elements."""
    device: str
    """`cpu` or `gpu`."""
    data: bytes
    """The elements, in row-major order."""
    digest: int
    """A checksum that stands for `data` that is too large to send."""
    requires_grad: bool
    """Whether autograd tracks it."""
    sparse: str
    """The name of its layout, if that is a sparse one."""
    array: bool
    """Whether it is a NumPy array."""
    aliases: list[str]
    """The named tensors that share its memory."""
    changed: bool | None
    """For a named tensor, whether the code wrote to it. None if that is not known."""
    # A container or an object
    container: str
    """For a sequence: `list`, `tuple` or `named tuple`."""
    keys: list[str]
    """For a dict, each key as Python source."""
    items: list[Node]
    """The members, in order."""
    attributes: bool
    """Whether this dict stands for an object's attributes."""
    loose: bool
    """Whether its members vary by framework, so that they need not pair up."""
    # Anything else
    inert: bool
    """Whether it holds no data, as a function, a logger or an optimiser does."""
    step: float
    """For a number that was read from text, the size of its last digit."""
    # Text: `value` has a `SLOT` for each of `values`
    values: list[Node]
    """The values that were formatted into it."""
    words: list[str]
    """The words of the text that the user's code spells out itself."""
    # A weight in a trace
    label: str
    """Its name for the user."""
    drawn: bool
    """Whether it was initialised at random."""


SLOT = "\ufffc"
"""Stands in a text for each value that was formatted into it."""
NONE: Node = {"kind": "None", "value": None}


class _Weight(TypedDict):
    label: str
    """Its name for the user, such as `model.fc.weight`."""
    drawn: bool
    """Whether it was initialised at random."""
    value: Node
    """What it held at the end."""
    grad: Node
    """Its gradient, or `NONE`."""


class Weight(_Weight, total=False):
    """A parameter or buffer, in torch's layout."""

    start: str
    """`shared` if we chose its first values, `own` if the user's code did."""
    init: list[float]
    """The mean and standard deviation that the framework's initialiser gives it."""


class Start(TypedDict):
    """What an input held when `grad=True` marked it, by which a port's is recognised."""

    shape: list[int]
    """The length of each axis."""
    range: float
    """How large its values are."""
    sum: float
    """The sum of its elements, with uneven weights."""
    is_mask: bool
    """Whether it holds just 0 and 1, or 0 and a very negative number."""


class Call(TypedDict):
    """What a framework was given in the call that it rejected."""

    name: str
    """The function's name. If the user's code raised the error, empty."""
    tensors: list[str]
    """The dtypes and lengths of its tensors and weights, or else of the user's variables."""
    plain: list[str]
    """Its numbers and words."""


class _Error(TypedDict):
    type: str
    """The exception's class name."""
    message: str
    """The exception's text."""
    traceback: str
    """The user's frames, as Python prints them."""
    line: int | None
    """The failing line of the snippet, if the error came through it."""
    sites: list[list[int]]
    """For each frame of the snippet, the line and column at which the failing expression ends."""
    kind: str
    """Why it failed, such as `rejected` or `absent`. docs/reference/results.md lists them."""
    in_snippet: bool
    """Whether the snippet's own code raised it."""


class Error(_Error, total=False):
    """An exception, and what the judge needs to tell whether two have one cause."""

    stack: list[list[Any]]
    """The file, line and column of each frame of the user's, in any file."""
    source: str
    """The failing line, if it is in another file than the snippet."""
    expression: str
    """The user's call, or other expression, that failed."""
    by: str
    """`framework`, `user` (a raise or an assert), `other` (any other code), or "" if unknown."""
    shapes: dict[str, list[int]]
    """The shapes of the tensors that the failing line names."""
    call: Call
    """If the judge asked, the call that was rejected."""
    misfit: bool
    """Whether the arguments of the call did not fit its signature."""
    repeats: bool
    """Whether its place may have been reached before, in a loop or an earlier call."""
    visits: list[dict[str, int]]
    """For each frame of `stack`, how often it reached each place that was watched."""
    making: list[str]
    """The variables that the failing statement was to make."""
    made: list[str]
    """The variables that earlier statements had finished."""
    order: list[list[int]]
    """For C++, a key for each site that sorts them as they run."""
    vague: str
    """Why its place may stand for several calls, if it may."""


PRINTED = "<printed>"
"""Stands among the names of variables for all that was printed."""
LATER = " from the result"
"""Ends the name of a gradient that is taken after the code's own `backward()`."""


class Setup(TypedDict, total=False):
    """How a run departs from a plain one. The judge asks for these, to settle a question."""

    salt: int
    """A seed for all that comes by chance, such as addresses. Shared random numbers stay."""
    clock: bool
    """Whether to use a made-up clock, which reads alike on every side."""
    precision: str
    """The dtype for all floats."""
    limits: str
    """With `precision`, the dtype whose epsilon and range the code is told, if it asks."""
    focus: list[int]
    """If given, a large tensor is sent as a sample, which includes these positions."""
    watch: list[list[Any]]
    """Places of an error's `stack`. Visits to them are counted, and the failing call is read."""
    dropped: bool
    """Whether to report the variables that the user's functions hold when they return."""
    order: list[int]
    """For each of the first draws, the position of the draw whose numbers it gets."""
    own_weights: list[str]
    """The weights that keep their framework's default initialiser."""
    own_draws: bool
    """Whether each side keeps its own random numbers and weights."""
    marks: str
    """Where to set `requires_grad`: on every input (`leaves`, the default); likewise, but so that
    the code may write into it (`inner`); only on the `inputs=` (`given`); or nowhere (`none`)."""
    outputs: list[str]
    """The variables to differentiate, or `PRINTED`, in code without a value. If empty, the last."""


class Request(TypedDict):
    """One case for a worker to run."""

    code: str
    """The source that this side runs."""
    path: str | None
    """The file that it came from."""
    args: tuple[str, ...]
    """The script's arguments."""
    inputs: Any
    """The case's `Inputs`, or None."""
    grad: bool
    """Whether to take gradients."""
    tf32: bool
    """Whether a GPU may use TF32."""
    cuda_as_cpu: bool
    """Whether to run on the CPU what the code puts on a GPU."""
    native: bool
    """Whether the code may be written in Paddle's own API, so that `paddle` must be bound."""
    rewritten: bool
    """Whether any side of the case is hand-written."""
    tool: Json | None
    """The `name` of a feature's probe to attach, with that probe's settings."""
    setup: Setup
    """How this run departs from a plain one."""


Report = dict[str, Any]
"""What a worker saw, by the names of the fields of `observation.Observation`."""


Step = Json
"""What a tool sends while the code runs, such as the values at one line of a trace."""
InputNode = dict[str, Any]
"""One input value; `kind` says which, and so what other keys it has."""


class _InputStep(TypedDict):
    kind: str
    """`framework` and `layer` use torch's API, `code` is the user's, and `data` is neither."""
    subject: str
    """The variable whose object it makes or completes."""
    input: str
    """The input for whose sake it is there."""
    code: str
    """The statement."""
    values: dict[str, InputNode]
    """The data that `code` reads, by name."""


class InputStep(_InputStep, total=False):
    """One statement of the program that rebuilds functions, classes, objects and layers."""

    places: dict[str, str]
    """For the lines of `code`, by number, where the user wrote them: "line 3 of its cell"."""


class _Data(TypedDict):
    values: dict[str, InputNode]
    """Each input, by the name that the snippet uses."""
    storages: list[bytes]
    """The memory under the tensors, which several may share."""


class Inputs(_Data, total=False):
    """The caller's values, packed for a worker."""

    steps: list[InputStep]
    """They run first. A value of the kind `built` is an expression in their variables."""
    shared: list[str]
    """For a notebook, the variables that its functions read. The steps then run beside them."""
    modules: dict[str, Any]
    """What the user's modules that the steps import held in the caller's process."""


THROWS = " throws"
"""Ends the name of a value that says whether a statement threw."""


class Failure(TypedDict):
    """A googletest assertion that failed."""

    place: str
    """Its line, and its file if that is not the test's."""
    message: str
    """What googletest says of it."""
    fatal: bool
    """Whether it ended the test."""


class Origin(TypedDict):
    """Where in a statement an exception came from."""

    helpers: list[tuple[str, int, int]]
    """The calls inside the user's own functions that led there, by file, line and column."""
    callee: str | None
    """The function that the statement called; None if it calls that more than once."""
    is_one_call: bool
    """Whether the statement makes no other call."""


class AssertionResults(TypedDict, total=False):
    """An observation's `extra`, where the code has assertions."""

    failures: list[Failure]
    """The assertions that failed."""
    is_test: bool
    """Whether the code is a test of a file, and not a cell."""
    count: int
    """How many operands and statements the assertions looked at."""
    branched: list[str]
    """The names of the values that were seen under an #if."""
    origins: dict[str, Origin]
    """For each statement that threw, by the name of its value."""
    after_a_throw: list[str]
    """The names of the texts and integers that may come from an exception's message."""
    skipped: str
    """The reason that the test gave for skipping itself."""
    lacks: int
    """The number of the first gap in the build that was reached."""
    tests: list[Any]
    """Each test's name, file and line."""
