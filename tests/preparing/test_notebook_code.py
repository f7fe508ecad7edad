"""Functions, classes, objects and modules as inputs: they must give what they give here."""

import argparse
import collections
import contextlib
import dataclasses
import enum
import functools
import importlib
import json
import runpy
import subprocess
import sys
import threading
import types
import typing
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from IPython.core.interactiveshell import InteractiveShell
from plain_scripts import run_forked
from torch import nn
from torch.nn.functional import gelu
from torch.nn.modules.utils import _pair

import compatkit as ck
from compatkit.core.inputs import needed_by
from compatkit.preparing.inputs import pack

SCALE = 3


def plain(value):
    if isinstance(value, (tuple, list)):
        return [plain(each) for each in value]
    return value.tolist() if hasattr(value, "tolist") else value


def agrees(code, **inputs):
    """Both sides give exactly what this process gives."""
    result = ck.compare(code, inputs=inputs).expect()
    wanted = plain(eval(code, {"torch": torch, **inputs}))
    assert [plain(seen.value) for seen in result.observations] == [wanted, wanted]
    return result


def matches(model, *tensors, code="model(*xs)"):
    result = ck.compare(code, inputs={"model": model, "xs": tensors})
    wanted = eval(code, {"model": model, "xs": tensors}).detach().numpy()
    for seen in result.observations:
        assert seen.status == "returned", result
        np.testing.assert_allclose(seen.value, wanted, atol=1e-5, strict=True)
    return result


def scaled(x, shift=np.arange(2), *, power=1):  # noqa: B008
    return x**power * SCALE + torch.from_numpy(shift)


def twice(function):
    @functools.wraps(function)
    def wrapper(*args):
        return 2 * function(*args)

    return wrapper


def test_functions_bring_what_they_reach():
    count = 0

    def tick():
        nonlocal count
        count += 1

    @twice
    @functools.lru_cache(8)
    def factorial(n):
        return n * factorial(n - 1) if n else 1

    @contextlib.contextmanager
    def ticking():
        yield tick()

    @torch.no_grad()
    def untracked(x):
        with ticking():
            return (x * 2).requires_grad, count

    minus, sunim, curried = lambda a, b: a - b, lambda a, b: b - a, lambda a: lambda b: a * b
    agrees(
        "scaled(x), SCALE, factorial(3), untracked(w), minus(5, 1), sunim(5, 1), by(2), cube(x)",
        **dict(scaled=scaled, SCALE=100, factorial=factorial, untracked=untracked),
        **dict(minus=minus, sunim=sunim, by=curried(7), cube=functools.partial(scaled, power=3)),
        **dict(x=torch.tensor([1, 2]), w=torch.ones(1, requires_grad=True)),
    )


def counter(count):
    def step():
        nonlocal count
        count += 1
        return (lambda count: count)(count) + sum([SCALE])

    return step


def test_variables_of_one_name_stay_apart_in_a_worker_a_script_and_a_port():
    code = "sum = SCALE = 50\ntorch.tensor([a(), b(), a(), count, sum]).split(5)"
    result = ck.compare(code, inputs={"a": counter(0), "b": counter(10), "count": 7})
    wanted = [4, 14, 5, 7, 50]
    assert result["torch"].value[0].tolist() == wanted
    (ran,) = run_forked("torch", [result.to_script(0)])
    assert str(wanted) in ran.printed
    (ran,) = run_forked("paddle", [result.fix().script])
    assert str(wanted) in ran.printed


def test_a_class_is_carried_as_the_user_wrote_it():
    def made(offset):
        class Shift(nn.Module):
            def __init__(self):
                super().__init__()
                self.__by = offset

            @twice
            def forward(self, x):
                super().train()
                return x + self.__by

            def title(self):
                # It has two lines.
                return """a
                b"""

        return Shift

    first, second = made(1), made(2)
    result = agrees(
        "a(x), b(x), B()(x), b.title(), type(b).__name__, isinstance(a, B)",
        **dict(a=first(), b=second(), B=second, x=torch.ones(1)),
    )
    assert "class Shift(Module):\n    def __init__(self):\n" in result.to_script(0)
    script = ck.compare("f(1)", inputs={"f": commented}).to_script(0)
    assert "def commented(x, by=2):\n    # Kept.\n    return (x+by)  # as typed" in script


def commented(x: Path, by=1 + 1):
    # Kept.
    return (x+by)  # as typed  # fmt: skip


def test_a_notebooks_cell_shares_its_globals_with_a_model_of_a_class_since_replaced():
    shell = InteractiveShell.instance()
    net = "class Net(nn.Module):\n    def forward(self, x):\n        return x * rate + {}\n"
    try:
        shell.run_cell("%load_ext compatkit\nfrom torch import nn\nrate = 2")
        shell.run_cell(net.format(1) + "old = Net()")
        shell.run_cell(net.format(5))
        result = shell.run_cell_magic("compare", "", "rate = 10\nold(1), Net()(1), dir()")
    finally:
        InteractiveShell.clear_instance()
    *values, names = result["paddle"].value
    assert values == [11, 15] and not {"Module", "_Rebuild", "Net__2"} & set(names)


def test_a_fault_inside_a_helper_is_found():
    result = ck.compare("f(torch.arange(6))", inputs={"f": lambda x: x[2:].narrow(0, 0, 2)})
    assert [seen.value.tolist() for seen in result.expect("value").observations] == [[2, 3], [0, 1]]


def test_imported_names_get_their_public_spelling():
    names = [nn.Linear, F.conv2d, gelu, torch.linalg.norm, torch.exp, torch.Tensor.add, Path]
    imports = [step["code"].split(" as ")[0] for step in pack({"names": names})["steps"]]
    assert imports[:5] == [
        "from torch.nn import Linear",
        "from torch.nn.functional import conv2d",
        "from torch.nn.functional import gelu",
        "from torch.linalg import norm",
        "from torch import exp",
    ]
    assert pack({"_pair": _pair})["steps"][0]["code"].endswith(" import _pair")
    agrees("add(relu(x), x)", relu=F.relu, add=torch.Tensor.add, x=torch.tensor([-1.0, 2]))
    ck.compare("layer(2)", inputs={"layer": nn.BatchNorm2d}).expect("missing")


def test_a_module_outside_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "my_helpers.py").write_text("import torch\ndef ones(n): return torch.ones(n)\n")
    monkeypatch.syspath_prepend(tmp_path)
    helpers = importlib.import_module("my_helpers")
    agrees("helpers.ones(1), ones(2)", helpers=helpers, ones=helpers.ones)


class Mode(enum.Enum):
    FAST = 1
    SLOW = 2

    def __init__(self, value):
        self.twofold = value * 2

    def double(self):
        return self.twofold


class Pair(typing.NamedTuple):
    first: int
    second: int = 5

    def total(self):
        return self.first + self.second


@dataclasses.dataclass(frozen=True)
class Config:
    width: int = 8
    heads: int = 2
    mode: Mode = Mode.SLOW
    field: str = "f"
    sizes: list[int] = dataclasses.field(default_factory=lambda: [1, 2])
    kind: typing.ClassVar[str] = "gpt"

    @property
    def each(self):
        return self.width // self.heads


def test_config_objects():
    agrees(
        "c.each, c.mode.double(), c.mode is Mode.SLOW, c.kind, type(c)(4).sizes, c == type(c)(),"
        "replace(c, heads=4).each, p.total(), type(p)(2).second, n.a.b, n.t.dtype.name, path.name,"
        "d['new'], keyed[Mode.FAST], torch.ones(size, device=device).shape == size, size.numel()",
        **dict(c=Config(), Mode=Mode, replace=dataclasses.replace, p=Pair(1), path=Path("a/b.pt")),
        n=types.SimpleNamespace(a=argparse.Namespace(b=1), t=np.ones(2, "int8")),
        **dict(d=collections.defaultdict(list), keyed={Mode.FAST: 7}),
        **dict(size=torch.Size([2, 3]), device=torch.device("cpu")),
    )


def test_classes_arrive_as_they_are_now():
    class Base:
        __slots__ = ("slot",)
        seen = []

        def __init_subclass__(cls):
            cls.seen.append(cls.__name__)

        def get(self):
            return self.slot

    class Child(Base):
        rate = 1

        def __init__(self):
            self.slot, self.__hidden = 4, 5

        def get(self):
            return super().get() + self.__hidden + self.rate

        @classmethod
        def make(cls):
            return cls()

        @functools.cached_property
        def cached(self):
            return self.get()

    Child.rate = 10
    agrees(
        "c.get(), Child.make().cached, Child.seen, get()", c=Child(), Child=Child, get=Child().get
    )


def test_identity_and_cycles():
    ring, x = [], torch.ones(2)
    node = types.SimpleNamespace(ring=ring, x=x)
    ring += [ring, node]
    agrees("ring[0] is ring, ring[1] is a, a is b, a.x is x", ring=ring, a=node, b=node, x=x)


class Block(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.config = config
        self.embed = nn.Embedding(11, config.width)
        self.position = nn.Parameter(torch.randn(5, config.width))
        self.norm = nn.LayerNorm(config.width, eps=1e-3)
        self.qkv = nn.Linear(config.width, 3 * config.width)
        layers = [nn.Linear(8, 8), nn.GELU(), nn.Dropout(0.5), nn.Linear(8, 8)]
        self.rest = nn.ModuleDict({"mlp": nn.Sequential(*layers)})
        self.register_buffer("mask", torch.ones(5, 5).tril(), persistent=False)

    def forward(self, tokens):
        x = self.embed(tokens) + self.position
        q, k, v = self.qkv(self.norm(x)).chunk(3, dim=-1)
        scores = (q @ k.transpose(-2, -1)).masked_fill(self.mask == 0, float("-inf"))
        x = x + F.softmax(scores / self.config.each, dim=-1) @ v
        return x + gelu(self.rest["mlp"](x))


@pytest.fixture
def block():
    model = Block(Config()).eval()
    nn.init.normal_(model.norm.weight)
    return model


TOKENS = torch.tensor([[1, 4, 2, 10, 0]])


def test_a_model_keeps_its_weights_and_is_left_alone(block):
    state, weights = torch.get_rng_state(), [each.tolist() for each in block.parameters()]
    matches(block, TOKENS).expect()
    assert torch.equal(state, torch.get_rng_state())
    assert weights == [each.tolist() for each in block.parameters()]


def test_each_layer_keeps_its_mode_and_what_is_frozen(block):
    block.norm.train()
    block.qkv.bias.requires_grad_(False)
    block.position.requires_grad_(False)
    agrees(
        "m.training, m.norm.training, m.qkv.weight.requires_grad, m.qkv.bias.requires_grad,"
        "m.position.requires_grad, sorted(m.state_dict()), bias is m.qkv.bias",
        bias=block.qkv.bias,
        m=block,
    )


class Shifted(nn.Conv1d):
    def forward(self, x):
        return super().forward(x) + self.shift


def test_library_layers():
    conv, tied = Shifted(4, 4, 3, padding=1, bias=False), nn.Linear(4, 4)
    conv.shift, other = 2, nn.Linear(4, 4)
    other.weight = tied.weight
    norm = nn.LayerNorm((4, 4))
    nn.init.normal_(norm.weight)
    model, x = (
        nn.Sequential(conv, tied, other, norm, nn.PReLU(), nn.Flatten(0, 1)),
        torch.randn(2, 4, 4),
    )
    matches(model, x)
    agrees("m[1].weight is m[2].weight", m=model[:3])
    matches(model.double(), x.double())
    matches(nn.CrossEntropyLoss(torch.rand(4)), x[0], torch.tensor([0, 1, 3, 3])).expect()


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
def test_layers_that_paddle_lays_out_otherwise():
    x = torch.randn(1, 1, 8)  # with one step and one sample, it is no matter which comes first
    layer = nn.TransformerEncoderLayer(8, 2, 16)
    matches(nn.TransformerEncoder(layer, 2, norm=nn.LayerNorm(8)).eval(), x)
    matches(nn.TransformerDecoderLayer(8, 2, 16).eval(), x, x + 1)
    matches(nn.LSTM(8, 3, 2), x, code="model(*xs)[0]")


def test_what_paddle_lacks_or_rejects_is_a_difference():
    inputs = {"model": nn.Sequential(nn.BatchNorm2d(2)), "x": torch.ones(1, 2, 2, 2), "n": Pair(1)}
    ck.compare("model(x)", inputs=inputs).expect("missing")
    assert (
        ck.compare("m(x)", inputs={**inputs, "m": nn.ReLU(True), "model": 0}).verdict == "differs"
    )
    kept = needed_by("model = n\nmodel", pack(inputs))
    assert [*kept["values"]] == ["x", "n"] and "BatchNorm" not in str(kept["steps"])


def test_routes_that_cannot_take_a_model_say_so(block):
    result = ck.compare("m(x)", ["torch", "paddle:static"], inputs={"m": block, "x": TOKENS})
    assert "cannot take the layers in m" in result.expect("inconclusive")[1].reason


def hooked():
    layer = nn.Linear(2, 2)
    layer.register_forward_hook(print)
    return nn.Sequential(layer)


def resized():
    layer = nn.Linear(2, 2)
    layer.weight = nn.Parameter(torch.ones(3, 2))
    return layer


def locked(lock=threading.Lock()):  # noqa: B008
    return lock


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (hooked, r"\(in its 0\): a Linear has forward hooks"),
        (resized, "the weight of a Linear is not what its constructor makes"),
        (lambda: nn.LazyLinear(2), "lazy layers"),
        (lambda: nn.utils.parametrizations.weight_norm(nn.Linear(2, 2)), "a ParametrizedLinear"),
        (lambda: torch.Generator(), "private to torch"),
        (lambda: locked, r"\(in locked\): a lock cannot be sent"),
        (lambda: eval("lambda: 1"), "no source for <lambda>"),
        (lambda: functools.singledispatch(scaled), "scaled has a decorator from functools"),
    ],
)
def test_refusals_say_why(make, words):
    with pytest.raises(ck.UsageError, match=f"input 'value'.*{words}"):
        ck.compare("value", inputs={"value": make()})


def test_saving_and_exporting(block, tmp_path):
    result = matches(block, TOKENS, code="model(*xs).sum()")
    assert pack({"model": block, "xs": (TOKENS,)}) == result.case.inputs
    assert str(Path.cwd()) not in json.dumps(result.to_dict()["inputs"])
    ck.Results([result]).save(tmp_path / "saved.jsonl")
    assert ck.load(tmp_path / "saved.jsonl")[0].case.inputs == result.case.inputs

    (tmp_path / "script.py").write_text(result.to_script())
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    sums = [float(line.split()[1]) for line in done.stdout.splitlines() if "float32" in line]
    assert sums == pytest.approx([block(TOKENS).sum().item()] * 2, abs=1e-3), done.stderr

    (tmp_path / "exported.py").write_text(result.to_pytest())
    runpy.run_path(str(tmp_path / "exported.py"))["test_compatibility"]()


def test_sweep_and_fix():
    results = ck.sweep("f(torch.arange(6))", f=[lambda x: x + 1, lambda x: x.split(2)])
    assert [each.verdict for each in results] == ["same", "differs"]
    assert ck.compare("torch.arange(6).split(c.heads)", inputs={"c": Config()}).fix()


CELL = """\
import functools

def halves(x,
           sizes=4):
    # Paddle reads this as four pieces.
    return x.split(sizes)

class Cutter:
    size = 4
    def __call__(self, x):
        return halves(x)


    def cut(self, x):
        self.__seen = True  # a private name, for which the method is written anew

        return x.split(self.size)

quarter = lambda x: x.split(4)
"""


@pytest.mark.parametrize(
    ("function", "cited"),
    [
        ("halves", "halves(), line 6 of its cell: return x.split(sizes)"),
        ("Cutter()", "halves(), line 6 of its cell: return x.split(sizes)"),
        ("Cutter().cut", "Cutter.cut(), line 17 of its cell: return x.split(self.size)"),
        ("quarter", "a lambda, line 19 of its cell: quarter = lambda x: x.split(4)"),
    ],
)
def test_an_error_cites_a_function_by_its_name_and_its_line_in_the_cell(function, cited):
    shell = InteractiveShell.instance()
    try:
        shell.run_cell("%load_ext compatkit")
        shell.run_cell(CELL)
        result = shell.run_cell_magic("compare", "", f"{function}(torch.arange(6))")
    finally:
        InteractiveShell.clear_instance()
    assert result["paddle"].error["source"] == cited
    assert cited.partition(":")[0] in result["paddle"].error["traceback"]
    assert "&lt;input" not in result._repr_html_()
