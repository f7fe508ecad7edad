"""`ck.audit` on what is no plain call: attributes, flags, weights, shared memory and threads."""

import cProfile
import io
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import einops
import numpy as np
import pytest
import torch
from IPython.core.interactiveshell import InteractiveShell
from torch import LongTensor

import compatkit as ck
from compatkit.auditing import places
from compatkit.auditing.log import Log
from compatkit.auditing.recording.watching import watching

START = (
    "import copy, io, pickle, numpy as np, torch, torch.nn as nn, torch.nn.functional as F; "
    "m = nn.Linear(3, 3); x = torch.tensor([[1.0, 0, 2]]); y = m(x)"
)

DIFFERS = {
    "nn.Linear(m.in_features, 5)": "torch.nn.Linear.in_features",
    "nn.Conv2d(1, 1, 3).kernel_size": "torch.nn.Conv2d.kernel_size",
    "nn.PReLU().weight": "torch.nn.PReLU.weight",
    "m.reset_parameters()": "torch.nn.Linear.reset_parameters",
    "next(m.parameters()).device": "torch.nn.Module.parameters",
    "torch.optim.Adam(m.parameters()).param_groups[0]['lr'] = 1": "torch.optim.Adam.param_groups",
    "torch.backends.cudnn.benchmark = False": "torch.backends.cudnn.benchmark",
    "from torch.backends import mkldnn; mkldnn.enabled": "torch.backends.mkldnn.enabled",
    "from torch.utils.data import Dataset": "torch.utils.data.Dataset",
    "import torch.nn.modules.rnn": "torch.nn.modules.rnn",
    "x.dtype.is_floating_point": "torch.float32.is_floating_point",
    "torch.cummax(x, 1).values": "torch.cummax.values",
    "m.state_dict()['weight'][0]": "Tensor.__getitem__",
    "dict(m.named_parameters())['weight'].sum(1)": "Tensor.sum",
    "[p.shape for p in nn.Linear(2, 3).parameters()]": "Tensor.shape",
    "f = io.BytesIO(); torch.save([m.weight], f); f.seek(0); torch.load(f)[0].T": "Tensor.T",
    "a = torch.ones(4); b = a.view(2, 2); b += 1; a.sum()": "Tensor.__iadd__",
    "class G(torch.autograd.Function):\n"
    "    forward = staticmethod(lambda ctx, t: t * len(ctx.needs_input_grad))\n"
    "G.apply(y)": "ctx.needs_input_grad",
}
"""Programs, each with the API of a finding."""

DOUBTED = {
    "m.load_state_dict({'weight': torch.rand(3, 3), 'bias': x[0]})": "from elsewhere",
    "nn.Embedding(3, 3).load_state_dict({'weight': m.weight})": "another kind of layer",
    "m.state_dict()['weight'].copy_(torch.rand(3, 3))": "meets a Linear's weight",
    "repr(m.weight)": "prints a Linear's weight",
    "nn.LayerNorm([2, 3]).weight.shape": "another shape",
    "nn.PReLU().state_dict()": "under other names",
    "nn.Conv2d(1, 1, 3).stride = (2, 2)": "sets an attribute",
    "getattr(m, 'out_features', 0)": "may allow for that",
    "hasattr(torch, 'backends')": "may allow for that",
    "a = np.zeros(10**5); t = torch.from_numpy(a); a[12345] = 1; t[12345]": "NumPy array",
    "w = torch.ones(2, requires_grad=True); w.sum().backward(); g = w.grad.numpy(); "
    "w.sum().backward()": "NumPy array",
    "t = torch.ones(2); b = t.numpy(); b[0] = 5; torch.save(t, io.BytesIO())": "NumPy array",
    "c = m.bias.detach().numpy(); m.load_state_dict(nn.Linear(3, 3).state_dict())": "NumPy array",
    "def f(c):\n    d = c\n    d += 1\n    return c.sum()\nf(torch.ones(2))": "any other name",
    "def f(t):\n    t += 1\n    return t\nu = torch.ones(2)\nu = f(u)\nu.sum()": "any other name",
    "big = torch.zeros(2**23); big[:2][0] = 1.0": "too large",
}
"""Programs, each with words of the reason why it is unchecked."""

HARMLESS = """
F.linear(x, m.state_dict()['weight'], m.state_dict()['bias'])
next(iter(m.parameters())).device, [p.dim() for p in m.parameters() if p.requires_grad]
y.sum().backward()
nn.utils.clip_grad_norm_([*m.parameters(), *nn.Embedding(3, 3).parameters()], 1.0)
nn.utils.clip_grad_value_(m.parameters(), 1.0)
for p in m.parameters():
    p.data.add_(-0.1 * p.grad / p.grad.norm(2))
model = nn.Sequential(m, nn.LayerNorm(3), nn.Conv1d(1, 1, 1))
file = io.BytesIO()
torch.save({"model": model.state_dict()}, file)
file.seek(0)
model.load_state_dict(torch.load(file)["model"])
m.load_state_dict(pickle.loads(pickle.dumps(m.state_dict())))
m.load_state_dict({k: v.cpu().clone() for k, v in m.state_dict().items()})
copy.deepcopy(m).load_state_dict(copy.deepcopy(m.state_dict()))
class Mine(nn.Linear):
    def __init__(self):
        super().__init__(3, 3)
        self.in_features, self.type = 3, "mine"
mine = Mine().eval()
mine.in_features, mine.type, mine.training, mine(x)
dropout = nn.Dropout(0.2)
dropout.p = 0.0
dropout.p, nn.LSTM(2, 2).flatten_parameters(), torch.topk(x, 1).values
False and torch.backends.mps.is_available()
hasattr(torch, "nonsense"), torch.pi, torch.__version__, torch.cuda.is_available()
"""


def audit_all(programs):
    """One audit of them all, and by program the lines that it takes up."""
    lines, start = {}, 2
    for program in programs:
        lines[program] = range(start, start := start + program.count("\n") + 1)
    return ck.audit("\n".join([START, *programs]), namespace={}), lines


@pytest.fixture(scope="module")
def differing():
    return audit_all(DIFFERS)


@pytest.fixture(scope="module")
def doubted():
    return audit_all(DOUBTED)


@pytest.mark.parametrize("program", DIFFERS)
def test_what_paddle_lacks_or_lays_out_otherwise_is_a_finding(program, differing):
    found, lines = differing
    apis = {each.labels["api"] for each in found.findings if each.labels["line"] in lines[program]}
    assert DIFFERS[program] in apis


@pytest.mark.parametrize("program", DOUBTED)
def test_what_may_differ_is_listed_as_unchecked(program, doubted):
    found, lines = doubted
    reasons = [each.words for each in found.summary.unchecked if each.place.line in lines[program]]
    assert any(DOUBTED[program] in each for each in reasons), str(found)


def test_a_doubt_is_no_finding(doubted):
    doubted[0].expect("inconclusive")


def test_everyday_idioms_are_the_same():
    ck.audit(START + HARMLESS, namespace={}).expect("same")


def test_objects_from_before_a_block_are_checked():
    layer = torch.nn.Linear(3, 3)
    weight = layer.state_dict()["weight"]
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
    with ck.audit() as found:
        weight[0], optimizer.param_groups
    assert {each.labels["api"] for each in found.findings} == {
        "Tensor.__getitem__",
        "torch.optim.SGD",
        "torch.optim.SGD.param_groups",
    }


def test_a_checkpoint_from_elsewhere_is_unchecked():
    layer, file = torch.nn.Linear(3, 3), io.BytesIO()
    torch.save(layer.state_dict(), file)
    file.seek(0)
    with ck.audit() as found:
        layer.load_state_dict(torch.load(file))
        layer(torch.ones(1, 3))
    assert [each.api for each in found.summary.unchecked] == ["torch.nn.Module.load_state_dict"]


@pytest.mark.parametrize("is_written", [False, True])
def test_a_late_write_to_a_much_used_array_is_noticed(is_written):
    array = np.zeros(2**16)
    with ck.audit(repeats=1) as found:
        tensor = torch.from_numpy(array)
        for step in range(100):
            array[7] = is_written and step == 99
            tensor.dim()
    assert found.verdict == ("inconclusive" if is_written else "same")


def test_a_packages_work_in_other_threads_is_unchecked():
    x = torch.ones(2, 2)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()  # its thread is older than the audit
        with ck.audit() as found:
            thread = threading.Thread(target=einops.reduce, args=(x, "a b -> a", "max"))
            thread.start()
            thread.join()
            pool.submit(einops.reduce, x, "a b -> a", "min").result()
    assert {"Tensor.amax", "Tensor.amin"} <= {each.api for each in found.summary.unchecked}


def test_under_a_debugger_nothing_goes_unnoticed():
    ids, before = [1, 2], sys.gettrace()
    sys.settrace(lambda *_: None)
    try:
        with ck.audit() as plain, torch.no_grad():
            torch.ones(2).exp()
        with ck.audit() as found:
            torch.FloatTensor(ids)
            LongTensor(ids)
        with cProfile.Profile(), ck.audit() as profiled:
            torch.ones(2)
    finally:
        sys.settrace(before)
    plain.expect("same")
    assert {e.api for e in found.summary.unchecked} == {"torch.FloatTensor", "torch.LongTensor"}
    assert profiled.verdict == ("inconclusive" if sys.version_info < (3, 12) else "same")


def test_a_same_says_that_repeats_went_unchecked():
    found = ck.audit("for n in range(5):\n    torch.full([2], n + 1.0).exp()", namespace={})
    assert "holds for the checked calls" in str(found.expect("same"))


def test_a_recording_holds_nothing_of_torchs_and_leaves_torch_as_it_was():
    def state():
        fields = vars(torch.dtype)["itemsize"], vars(torch.return_types.cummax)["values"]
        return fields, type(torch), type(torch.backends.cudnn), torch.nn.Module.__getattribute__

    before, log = state(), Log()
    with watching(log, 2, None):
        exec("\n".join([START, *DIFFERS]), {})
    assert state() == before

    class WithoutTorch(pickle.Unpickler):
        def find_class(self, module, name):
            assert module.partition(".")[0] != "torch"
            return super().find_class(module, name)

    with log.file:
        stored = pickle.dumps((log, list(log.batches(100, 2**24))))
    assert WithoutTorch(io.BytesIO(stored)).load()[0].usages == log.usages


def test_a_cell_is_named_on_ipython_7(monkeypatch):
    shell = InteractiveShell()
    monkeypatch.delattr("IPython.core.compilerop.CachingCompiler.format_code_name")
    monkeypatch.setattr("IPython.get_ipython", lambda: shell)
    shell.run_cell("1 + 1;", store_history=True)
    shell.run_cell("import sys\nname = sys._getframe().f_code.co_filename", store_history=True)
    assert places.place(shell.user_ns["name"], 1) == ("In[2]", 0, 1, "import sys")


def test_an_attribute_of_a_vocabulary_is_read_from_a_narrow_one():
    (finding,) = ck.audit("torch.nn.Linear(64, 50_000).out_features", namespace={}).findings
    assert "Linear(1, 50000)" in finding.code and finding["torch"].value == 50_000
