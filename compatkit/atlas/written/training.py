"""Optimisers' groups, schedulers, gradient clipping, autograd, and loading data."""

from __future__ import annotations

from collections.abc import Iterator

from ..samples import Sample
from .making import MANY, drawn, sample

_LR = "torch.optim.lr_scheduler"
_TWO = f"[{_LR}.ConstantLR(optimizer), {_LR}.ExponentialLR(optimizer, 0.9)]"
_SCHEDULERS = {
    "LambdaLR": ("lambda step: 1 / (1 + step)",),
    "MultiplicativeLR": ("lambda step: 0.9",),
    "StepLR": ("3", "step_size=2, gamma=0.5"),
    "MultiStepLR": ("[2, 5]", "milestones=[2, 5], gamma=0.5"),
    "ConstantLR": ("factor=0.5, total_iters=4",),
    "LinearLR": ("start_factor=0.5, total_iters=4", "0.5, 1.0, 4"),
    "ExponentialLR": ("0.9", "gamma=0.5"),
    "PolynomialLR": ("total_iters=5, power=2.0", "5"),
    "CosineAnnealingLR": ("5", "T_max=20, eta_min=0.01"),
    "CosineAnnealingWarmRestarts": ("3", "T_0=2, T_mult=2, eta_min=0.01"),
    "CyclicLR": ("0.01, 0.2, 3", 'base_lr=0.01, max_lr=0.2, step_size_up=2, mode="triangular2"'),
    "OneCycleLR": ("0.5, 12", "max_lr=0.5, total_steps=12"),
    "ReduceLROnPlateau": ("patience=1", '"min", 0.5, 1', 'mode="max", factor=0.5, patience=2'),
    "SequentialLR": (f"{_TWO}, [3]",),
    "ChainedScheduler": ("",),
}
_SCHEDULED = """\
optimizer = torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], lr=0.1)
scheduler = {scheduler}
rates = []
for step in range(10):
    optimizer.step()
    scheduler.step({metric})
    rates.append(optimizer.param_groups[0]["lr"])
np.array(rates)"""
_GROUPS = """\
weight = torch.nn.Parameter(x.clone())
optimizer = torch.optim.{name}([{{"params": [weight], "lr": 0.5}}], lr=0.1)
weight.grad = y
optimizer.step()
weight.detach() - x"""
_CLIPPED = """\
weight = torch.nn.Parameter(torch.zeros_like(x))
weight.grad = x.clone()
norm = torch.nn.utils.{call}
norm, weight.grad"""
_FUNCTION = """\
class Twice(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x
    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.{saved}
        return grad * x * 2
Twice.apply(x.requires_grad_()).sum().backward()
x.grad * 1"""
_CLASS = """\
class Squares(torch.utils.data.{base}):
    def {method}
torch.stack(list(torch.utils.data.DataLoader(Squares(), batch_size=2)))"""


def _optimising() -> Iterator[Sample]:
    for name, settings in _SCHEDULERS.items():
        for each in settings:
            made = f"{_LR}.{name}({f'optimizer, {each}' if each else _TWO})"
            metric = "abs(step - 3.0)" if name == "ReduceLROnPlateau" else ""
            code = _SCHEDULED.format(scheduler=made, metric=metric)
            yield sample(f"optim.lr_scheduler.{name}", code)
    for name in ("SGD", "Adam", "AdamW"):
        when = "with a rate for each group"
        yield sample(f"optim.{name}", _GROUPS.format(name=name), when, x=(3,), y=(3,))
    for name in ("Adagrad", "NAdam", "RAdam"):
        code = _GROUPS.format(name=name).replace('{"params": [weight], "lr": 0.5}', "weight")
        code = code.replace("= y", "= y * 1e-6").replace(" - x", "")
        yield sample(f"optim.{name}", code, "with tiny gradients", x=(3,), y=(3,))
    start = _GROUPS.format(name="SGD").replace(', "lr": 0.5', "").rpartition("\n")[0]
    for name, ending in {
        "zero_grad": "optimizer.zero_grad()\nweight.grad is None",
        "state_dict": "sorted(optimizer.state_dict())",
        "param_groups": 'optimizer.param_groups[0]["lr"]',
    }.items():
        yield sample(f"optim.Optimizer.{name}", f"{start}\n{ending}", x=(3,), y=(3,))
    for name, settings in {
        "clip_grad_norm_": ("1.0", "100.0", "max_norm=0.5, norm_type=1", '1.0, float("inf")'),
        "clip_grad_value_": ("0.5", "clip_value=1.0"),
    }.items():
        for each in settings:
            code = _CLIPPED.format(call=f"{name}([weight], {each})")
            yield sample(f"nn.utils.{name}", code, varied=True, x=(2, 3))


def _autograd() -> Iterator[Sample]:
    cube = "lambda t: (t**3).sum()"
    codes = {
        "autograd.grad": (
            "torch.autograd.grad((x**3).sum(), x)[0]",
            "torch.autograd.grad(x**3, [x], [y])[0]",
            "(g,) = torch.autograd.grad((x**3).sum(), x, create_graph=True)\n"
            "torch.autograd.grad(g.sum(), x)[0]",
            "torch.autograd.grad(x.sum(), [x, y.requires_grad_()], allow_unused=True)[1] is None",
        ),
        "autograd.backward": ("torch.autograd.backward([x * x], [y])\nx.grad * 1",),
        "Tensor.backward": (
            "(x * y).sum().backward()\n(x * x).sum().backward()\nx.grad * 1",
            "(x * x).backward(y)\nx.grad * 1",
            "(x * x).backward(gradient=y)\nx.grad * 1",
            "z = (x * x).sum()\nz.backward(retain_graph=True)\nz.backward()\nx.grad * 1",
        ),
        "Tensor.register_hook": (
            "x.register_hook(lambda g: g * 2)\n(x * y).sum().backward()\nx.grad * 1",
            "z = x * 3\nz.register_hook(lambda g: g + 1)\n(z * y).sum().backward()\nx.grad * 1",
        ),
        "Tensor.register_post_accumulate_grad_hook": (
            "x.register_post_accumulate_grad_hook(lambda t: None)\nx.sum().backward()\nx.grad * 1",
        ),
        "Tensor.retain_grad": ("z = x * 3\nz.retain_grad()\n(z * y).sum().backward()\nz.grad * 1",),
        "Tensor.detach": ("(x * x.detach()).sum().backward()\nx.grad * 1",),
        "Tensor.data": ("(x * x.data).sum().backward()\nx.grad * 1",),
        "Tensor.is_leaf": ("x.is_leaf, (x * 2).is_leaf, (y * 2).is_leaf",),
        "Tensor.requires_grad_": ("y.requires_grad_().requires_grad",),
        "Tensor.requires_grad": ("y.requires_grad = True\n(y * 2).requires_grad", "x.long().requires_grad"),
        "Tensor.grad": ("x.grad is None", "x.sum().backward()\nx.grad.zero_()\nx.grad * 1"),
        "no_grad": (
            "with torch.no_grad():\n    z = x * 2\nz.requires_grad",
            "before = x\nwith torch.no_grad():\n    x -= y\nbefore.detach() * 1",
        ),
        "enable_grad": ("with torch.no_grad(), torch.enable_grad():\n    z = x * 2\nz.requires_grad",),
        "set_grad_enabled": ("with torch.set_grad_enabled(False):\n    z = x * 2\nz.requires_grad",),
        "inference_mode": ("with torch.inference_mode():\n    z = x * 2\nz.requires_grad",),
        "autograd.Variable": ("torch.autograd.Variable(y, requires_grad=True).requires_grad",),
        "autograd.gradcheck": ("torch.autograd.gradcheck(torch.sin, x.double())",),
        "utils.checkpoint.checkpoint": (
            "torch.utils.checkpoint.checkpoint(torch.sin, x, use_reentrant=False)",
        ),
        **{
            f"autograd.functional.{name}": (f"torch.autograd.functional.{name}({cube}, x{rest})",)
            for name, rest in {
                "jacobian": "", "hessian": "", "vjp": "", "jvp": ", y", "hvp": ", y", "vhp": ", y",
            }.items()
        },
    }  # fmt: skip
    for op, each in codes.items():
        yield from (sample(op, f"x.requires_grad_()\n{code}", x=(3,), y=(3,)) for code in each)
    yield sample("autograd.Function", _FUNCTION.format(saved="saved_tensors"), x=(3,))


def _data() -> Iterator[Sample]:
    data, numbers = "torch.utils.data", "list(range(5))"
    pairs = "[(row, row.sum()) for row in x]"
    codes = {
        "TensorDataset": ("{it}(x, x * 2)[1]", "len({it}(x))"),
        "DataLoader": (
            f"list({{it}}({pairs}, batch_size=2))",
            f"list({{it}}({pairs}, 2))",
            f"list({{it}}({pairs}, batch_size=2, drop_last=True))",
            f"list({{it}}({pairs}, batch_size=2, shuffle=True))",
            f"list({{it}}({pairs}, batch_size=2, collate_fn=lambda rows: rows[0][0]))",
            f"list({{it}}({pairs}, batch_size=2, sampler=[4, 0]))",
            f"len({{it}}({pairs}, batch_size=2, pin_memory=False))",
            "list({it}([(0.5, 1)] * 4, batch_size=2))",
            'list({it}([{{"a": row}} for row in x], batch_size=5))',
        ),
        "default_collate": ("{it}([x[0], x[1]])", "{it}([(0.5, 1), (1.5, 2)])"),
        "Subset": (f"{{it}}({numbers}, [3, 1])[0]",),
        "ConcatDataset": (f"{{it}}([{numbers}, [7, 8]])[6]",),
        "StackDataset": (f"{{it}}({numbers}, {numbers})[1]",),
        "random_split": (
            f"[len(part) for part in {{it}}({numbers}, [3, 2])]",
            f"[len(part) for part in {{it}}({numbers}, [0.7, 0.3])]",
        ),
        "SequentialSampler": (f"list({{it}}({numbers}))",),
        "RandomSampler": (f"sorted({{it}}({numbers}))",),
        "SubsetRandomSampler": ("sorted({it}([4, 1, 2]))",),
        "BatchSampler": (
            f"list({{it}}({data}.SequentialSampler({numbers}), 2, False))",
            f"list({{it}}(sampler={data}.SequentialSampler({numbers}), batch_size=2, drop_last=True))",
        ),
        "DistributedSampler": (f"list({{it}}({numbers}, num_replicas=2, rank=1, shuffle=False))",),
        "get_worker_info": ("{it}() is None",),
    }  # fmt: skip
    for name, each in codes.items():
        for code in (text.format(it=f"{data}.{name}") for text in each):
            tensors = {"x": (5, 2)} if "x" in code.replace("index", "") else {}
            yield sample(f"utils.data.{name}", code, "", False, **tensors)
    methods = {
        "Dataset": "__len__(self): return 4\n    def __getitem__(self, at): return x[at]",
        "IterableDataset": "__iter__(self): yield from x",
    }
    for base, method in methods.items():
        yield sample(f"utils.data.{base}", _CLASS.format(base=base, method=method), x=(4, 2))
    code = f"torch.tensor(list({data}.WeightedRandomSampler([1.0, 3.0, 6.0], {MANY})))"
    yield drawn("utils.data.WeightedRandomSampler", code)


def samples() -> Iterator[Sample]:
    for topic in (_optimising, _autograd, _data):
        yield from topic()
