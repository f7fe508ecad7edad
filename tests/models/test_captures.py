"""A capture stands for its model: in another process, against another capture, and years later."""

import json
import re
import subprocess
import sys
import types
import zipfile
from pathlib import Path

import numpy as np
import paddle
import pytest
import torch
from paddle import nn as pnn
from ported_models import EncoderPort, chain, encoders, resnets, small_models, taggers
from torch import nn

import compatkit as ck

ROOT = Path(__file__).parents[2]
PADDING = torch.arange(7) >= torch.tensor([[7], [4], [2]])


def saved(folder, model, *inputs, name="net", **options):
    ck.capture(model, *inputs, **options).save(folder / f"{name}.capture")
    return folder / f"{name}.capture"


PRELUDE = """
import sys
sys.modules.update(dict.fromkeys({absent}))  # so importing these raises ImportError
import numpy as np, compatkit as ck, {framework} as lib
def net(eps):
    nn = lib.nn
    model = nn.Sequential(nn.Linear(6, 6), nn.LayerNorm(6, eps), nn.Tanh(), nn.Linear(6, 2))
    model.eval()
    return model
"""
NOT_NEEDED = ["IPython", "ipywidgets", "pandas", "matplotlib", "libcst", "paconvert", "sphinx"]


def run_with_only(framework, code, folder):
    absent = [*({"torch", "paddle"} - {framework}), *NOT_NEEDED]
    script = PRELUDE.format(absent=absent, framework=framework) + code
    ran = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


@pytest.mark.parametrize("first, second", [("torch", "paddle"), ("paddle", "torch")])
def test_neither_machine_needs_the_other_framework(first, second, tmp_path):
    capture = (
        "ck.capture(net(1e-5), np.random.randn(5, 6).astype('f'), grad=True).save('a.capture')"
    )
    run_with_only(first, capture, tmp_path)
    check = """
right = ck.compare_models("a.capture", net(1e-5)).expect("same")
assert "gradients" in str(right)
wrong = ck.compare_models("a.capture", net(1e-6))
assert wrong.layer == "1" and "eps is" in str(wrong), wrong
port = net(1e-5)
port.load_state_dict(ck.convert_weights("a.capture", port))
ck.compare_models("a.capture", port, weights="own").expect("same")
"""
    run_with_only(second, check, tmp_path)


def wrong_epsilon():
    ours, theirs, x = resnets()
    theirs.layer4[1].bn2._epsilon = 1e-6
    return ours, theirs, x


def with_masks(forward):
    ours, theirs, ids = encoders()
    theirs.__class__ = type("Port", (EncoderPort,), {"forward": forward})
    return ours, theirs, ids, PADDING


@pytest.mark.parametrize(
    "make, layer",
    [
        (wrong_epsilon, "layer4.1.bn2"),
        (taggers, None),
        (lambda: encoders(nhead=2), "encoder.layers.0.self_attn"),
        (lambda: with_masks(EncoderPort.forward), None),
        (lambda: with_masks(lambda m, ids, padding: EncoderPort.forward(m, ids)), ""),
        (lambda: with_masks(lambda m, ids, padding: EncoderPort.forward(m, ids, ~padding)), ""),
        (lambda: small_models(chain, lambda m, x, F: m.c(F.relu(m.b(m.a(x).detach())))), ""),
    ],
)
def test_a_file_gives_the_report_that_its_model_gives(make, layer, tmp_path):
    ours, theirs, *inputs = make()
    live = ck.compare_models(ours, theirs, *inputs, grad=make is not wrong_epsilon)
    path = saved(tmp_path, ours, *inputs, grad=make is not wrong_epsilon)
    found = ck.compare_models(path, theirs)
    assert (found.layer, str(found)) == (layer, str(live))


def test_a_capture_may_come_second():
    ours, theirs, ids = taggers(time_major=True)
    found = ck.compare_models(ours, ck.capture(theirs, ids), layers={"lstm": "rnn"})
    assert (found.verdict, found.layer) == ("differs", "lstm")
    assert found.where(layer="embed")[0].verdict == "same"


def test_a_capture_is_of_the_moment_and_changes_nothing():
    ours, theirs, x = small_models(chain)
    captured = ck.capture(ours, x)
    theirs.set_state_dict(ck.convert_weights(ours, theirs))
    nn.init.zeros_(ours.a.weight)
    x.zero_()
    ck.compare_models(captured, theirs, weights="own").expect("same")
    assert "4 layers in evaluation mode" in str(captured) and "float32[4, 4]" in str(captured)


def two_captures(ours, theirs, *inputs, **options):
    theirs.set_state_dict(ck.convert_weights(ours, theirs))
    return ck.compare_models(*(ck.capture(each, *inputs, **options) for each in (ours, theirs)))


def test_two_captures_of_a_right_port_are_the_same():
    assert "both are captures" in str(two_captures(*resnets()).expect("same"))
    assert "gradients" in str(two_captures(*encoders(), PADDING, grad=True).expect("same"))


def test_two_captures_name_the_first_fault_and_blame_nothing_after_it():
    ours, theirs, x = resnets()
    theirs.layer2[0].bn1._epsilon = 1e-3
    found = two_captures(ours, theirs, x)
    frame = found.to_frame().dropna(subset="call")
    assert found.layer == "layer2.0.bn1" and list(frame[frame.verdict == "differs"].layer) == [
        found.layer
    ]
    assert two_captures(*small_models(chain, lambda m, x, F: m.c(F.gelu(m.b(m.a(x)))))).layer == ""


def test_two_captures_leave_a_moved_step_in_doubt():
    def scaled_later(m, x, F):
        return m.c(m.b(m.a(x)) * 2 - m.b.bias)

    found = two_captures(*small_models(lambda m, x, F: m.c(m.b(m.a(x) * 2)), scaled_later))
    assert (found.verdict, found.layer) == ("inconclusive", None)


def test_two_captures_compare_their_weights():
    ours, theirs, x = small_models(chain)
    found = ck.compare_models(ck.capture(ours, x), ck.capture(theirs, x))
    assert found.layer == "a" and "weight" in str(found)


def test_a_capture_in_bfloat16_is_checked_in_float32_on_paddles_cpu(tmp_path):
    ours, theirs, x = small_models(chain)
    theirs.to(dtype="bfloat16")
    path = saved(tmp_path, ours.bfloat16(), x.bfloat16())
    assert "same in float32" in str(ck.compare_models(path, theirs))
    assert str(ck.compare_models(path, ours)).startswith("same: ")


def test_inputs_of_any_shape_come_back(tmp_path):
    def forward(m, batch, F):
        return m.a(batch["x"][0]) * batch["scale"] + min(batch[3], 1)

    ours, theirs, x = small_models(forward)
    batch = {"x": (x.numpy(), None, "text"), "scale": 2.0, 3: float("inf")}
    ck.compare_models(saved(tmp_path, ours, x=batch), theirs).expect("same")
    ours, theirs, x = small_models(lambda m, batch, F: m.a(batch.x))
    path = saved(tmp_path, ours, types.SimpleNamespace(x=x))
    with pytest.raises(ck.UsageError, match="pass the same ones again"):
        ck.compare_models(path, theirs)
    ck.compare_models(path, theirs, types.SimpleNamespace(x=x)).expect("same")


def test_what_a_capture_cannot_do_is_named():
    ours, theirs, x = small_models(chain)
    captured = ck.capture(ours, x)
    for other, inputs, options, words in [
        (theirs, [x + 1], {}, "other inputs"),
        (ck.capture(theirs, x + 1), [], {}, "other inputs"),
        (theirs, [], {"grad": True}, "make it with grad=True"),
        (theirs, [], {"train": True}, "make it with train=True"),
        (theirs, [], {"optimizers": (None, None)}, "takes no training steps"),
    ]:
        with pytest.raises(ck.UsageError, match=words):
            ck.compare_models(captured, other, *inputs, **options)
    with pytest.raises(ck.UsageError, match="torch model itself fails"):
        ck.capture(ours, x[:, :3])


def test_saving_replaces_nothing_but_a_capture(tmp_path):
    ours, theirs, x = small_models(chain)
    path = saved(tmp_path, ours, x)
    ck.compare_models(saved(tmp_path, theirs, x), theirs).expect("same")
    torch.save(ours.state_dict(), path)
    before = path.read_bytes()
    with pytest.raises(ck.UsageError, match="is no capture; give another name"):
        saved(tmp_path, ours, x)
    assert path.read_bytes() == before
    with pytest.raises(ck.UsageError, match="is no capture"):
        ck.compare_models(path, theirs)


def with_header(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    header = json.loads(members["capture.json"])
    change(header)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in {**members, "capture.json": json.dumps(header)}.items():
            archive.writestr(name, data)


def with_a_flipped_bit(path):
    data = bytearray(path.read_bytes())
    data[data.index(b"arrays/0") + 12] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    "spoil, words",
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "is cut"),
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1"), "Git LFS"),
        (Path.unlink, "No such file"),
        (with_a_flipped_bit, "is damaged.*checksum"),
        (lambda path: with_header(path, lambda h: h.update(version=2)), "version 2.*Upgrade"),
        (lambda path: with_header(path, lambda h: h.update(weights=3)), "is damaged.*weights"),
        (lambda path: with_header(path, lambda h: h["runs"].clear()), "is damaged"),
    ],
)
def test_a_damaged_file_is_named(spoil, words, tmp_path):
    ours, theirs, x = small_models(chain)
    spoil(path := saved(tmp_path, ours, x))
    with pytest.raises(ck.UsageError, match=f"{re.escape(str(path))}.*{words}"):
        ck.compare_models(path, theirs)


def test_a_file_of_format_1_opens_whole():
    """It holds a Linear, a LayerNorm with an epsilon of 1e-6 and a Tanh, with their gradients."""
    path = ROOT / "tests/data/capture-v1.capture"
    for epsilon, layer in [(1e-6, None), (1e-5, "1")]:
        port = pnn.Sequential(pnn.Linear(4, 4), pnn.LayerNorm(4, epsilon), pnn.Tanh())
        found = ck.compare_models(path, port, train=False)
        assert (found.layer, found[-1].labels["check"]) == (layer, "gradients")
        assert found.verdict == ("differs" if layer else "same")
    with zipfile.ZipFile(path) as archive:
        assert all(re.fullmatch(r"capture\.json|arrays/\d+", each) for each in archive.namelist())


def test_paddles_capture_has_its_compiled_form(tmp_path):
    def adding(m, x, F):
        h = m.a(x)
        h.add_(x)
        return h * 2

    ours, theirs, x = small_models(adding)
    path = saved(tmp_path, paddle.jit.to_static(theirs, full_graph=True), np.asarray(x))
    assert "agree without to_static" in str(ck.compare_models(path, ours).expect("differs"))
