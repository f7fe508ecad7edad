"""`convert_weights` reads the files that people have, for either framework."""

import argparse
import json
import pickle

import numpy as np
import paddle
import pytest
import torch
from huggingface_hub import snapshot_download
from paddle import nn as pnn
from ported_bert import Bert
from ported_models import chain, encoders, resnets, small_models, taggers
from safetensors.torch import save_file
from torch import nn

import compatkit as ck

pytestmark = pytest.mark.filterwarnings("error:.*weights? for (Paddle|torch)")
NAMES = {"words": "embed", "rnn": "lstm", "tags": "out"}


def assert_loads(source, model, reference, x, layers=None):
    result = model.load_state_dict(ck.convert_weights(source, model, layers))
    assert not any(result)
    ck.compare_models(reference, model, x, weights="own").expect("same")


@pytest.mark.parametrize("make", [resnets, encoders, taggers])
@pytest.mark.parametrize("form", ["model", "dict", "file", "checkpoint"])
def test_paddles_weights_fill_a_torch_model(make, form, tmp_path):
    ours, theirs, x = make()
    state, path = theirs.state_dict(), str(tmp_path / "best.pdparams")
    optimiser = {"linear_0.w_0_moment1_0": paddle.ones([2]), "LR_Scheduler": {"last_lr": 0.1}}
    paddle.save(
        {"model": state, "opt": optimiser, "epoch": 3} if form == "checkpoint" else state, path
    )
    source = {"model": theirs, "dict": state}.get(form, path)
    assert_loads(source, ours, theirs, x, NAMES if make is taggers else None)


@pytest.mark.parametrize("make", [encoders, taggers])
@pytest.mark.parametrize("side", [0, 1])
def test_a_file_fills_a_model_of_its_own_framework(make, side, tmp_path):
    *models, x = make()
    [torch, paddle][side].save(models[side].state_dict(), str(tmp_path / "weights"))
    other = make()[side]
    for each in other.parameters():
        each.data = each.data * 0
    assert_loads(tmp_path / "weights", other, models[side], x)


def test_paddles_bfloat16_is_read_as_such(tmp_path):
    theirs = pnn.Linear(2, 3)
    theirs.to(dtype="bfloat16")
    paddle.save(theirs.state_dict(), str(tmp_path / "a.pdparams"))
    weight = ck.convert_weights(tmp_path / "a.pdparams", nn.Linear(2, 3))["weight"]
    np.testing.assert_array_equal(weight.T, theirs.weight.astype("float32"))


@pytest.mark.parametrize("suffix, save", [("safetensors", save_file), ("bin", torch.save)])
def test_shards_are_read_by_their_index_or_their_folder(suffix, save, tmp_path):
    ours, theirs, x = small_models(chain)
    state = ours.state_dict()
    places = {key: f"model-{key[0]}.{suffix}" for key in state}
    for name in set(places.values()):
        save({key: each for key, each in state.items() if places[key] == name}, tmp_path / name)
    index = tmp_path / f"model.{suffix}.index.json"
    index.write_text(json.dumps({"weight_map": places}), "utf-8-sig")
    torch.save(argparse.Namespace(), tmp_path / "training_args.bin")
    for source in (tmp_path, index):
        assert_loads(source, theirs, ours, x)
    (tmp_path / f"model-b.{suffix}").unlink()
    with pytest.raises(ck.UsageError, match="model-b.*No such file"):
        ck.convert_weights(tmp_path, theirs)


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_training_checkpoint_with_prefixes_and_arguments(is_zip, tmp_path):
    ours, theirs = (
        nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3)),
        pnn.Sequential(pnn.Linear(3, 3), pnn.Linear(3, 3)),
    )
    checkpoint = {
        "model": {f"module._orig_mod.{key}": each for key, each in ours.state_dict().items()},
        "args": argparse.Namespace(lr=0.1, output=tmp_path),
        "best": np.float64(0.9),
        "history": {"loss": np.ones(3)},
        "optimizer": torch.optim.Adam(ours.parameters()).state_dict(),
    }
    torch.save(checkpoint, tmp_path / "last.pth", _use_new_zipfile_serialization=is_zip)
    assert_loads(tmp_path / "last.pth", theirs, ours, torch.randn(2, 3))


@pytest.mark.parametrize("name", ["a.pt", "a.pdparams", "a.safetensors"])
def test_a_refusal_names_its_cause(name, tmp_path):
    ours, theirs, _ = small_models(chain)
    path = tmp_path / name
    if name == "a.pdparams":
        paddle.save(theirs.state_dict(), str(path))
    else:
        (torch.save if name == "a.pt" else save_file)(ours.state_dict(), path)
    for data, words in [
        (path.read_bytes()[:-30], "is cut"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS pointer"),
        (b"<!DOCTYPE html><title>Sign in</title>", "a web page"),
    ]:
        path.write_bytes(data)
        with pytest.raises(ck.UsageError, match=words):
            ck.convert_weights(path, theirs)


def test_no_code_in_paddles_pickle_runs(tmp_path):
    class Writes:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "a.pdparams").write_bytes(pickle.dumps({"weight": Writes()}))
    with pytest.raises(ck.UsageError, match="io.open.*could run code"):
        ck.convert_weights(tmp_path / "a.pdparams", nn.Linear(2, 2))
    assert not (tmp_path / "ran").exists()


def test_bert_from_its_hugging_face_folder():
    from transformers import AutoTokenizer, BertModel

    files = ["config.json", "model.safetensors", "tokenizer*", "vocab.txt"]
    folder = snapshot_download("google-bert/bert-base-uncased", allow_patterns=files)
    port = Bert()
    port.eval()
    with pytest.warns(UserWarning, match="none missing, 7 left over"):  # the pre-training heads
        port.set_state_dict(ck.convert_weights(folder, port))
    texts = ["Paris is the capital of [MASK].", "Hello."]
    batch = AutoTokenizer.from_pretrained(folder)(texts, padding=True, return_tensors="pt")
    captured = ck.capture(BertModel.from_pretrained(folder), **batch)
    ck.compare_models(captured, port, weights="own").expect("same")
    port.encoder.layer[7].output.LayerNorm._epsilon = 1e-5
    assert ck.compare_models(captured, port).layer == "encoder.layer.7.output.LayerNorm"


def test_naming_every_weight_pairs_their_layers():
    ours = nn.ModuleDict({name: nn.LayerNorm(3) for name in ("before", "after")})
    theirs = pnn.LayerDict({name: pnn.LayerNorm(3) for name in "ba"})
    names = {key: f"{key[0]}.{key.partition('.')[2]}" for key in ours.state_dict()}
    assert ck.convert_weights(ours, theirs, names).renamed == {b: a for a, b in names.items()}


def test_a_part_is_found_beside_a_head_of_one_name():
    ours = nn.ModuleDict({name: nn.Linear(3, 3) for name in ("up", "down", "head")})
    inner = pnn.LayerDict({name: pnn.Linear(3, 3) for name in ("down", "up")})
    theirs = pnn.LayerDict({"body": inner, "head": pnn.Linear(3, 3)})
    assert ck.convert_weights(ours, theirs).renamed["body.up.bias"] == "up.bias"
