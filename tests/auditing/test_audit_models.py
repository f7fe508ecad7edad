"""Audits of real models, with their real weights."""

import einops
import pytest
import torch
from einops.layers.torch import Rearrange, Reduce
from plain_scripts import run_forked, shows
from torch import nn

import compatkit as ck


def pretrained(name, kind, require):
    import transformers

    try:
        loaders = transformers.AutoTokenizer, getattr(transformers, kind)
        return [each.from_pretrained(name) for each in loaders]
    except OSError as error:
        require(False, f"{name} could not be downloaded: {error}")


def minilm(require):
    tokenizer, model = pretrained("sentence-transformers/all-MiniLM-L6-v2", "AutoModel", require)

    @torch.no_grad()
    def embed():
        batch = tokenizer(["A cat.", "It sat on the mat."], padding=True, return_tensors="pt")
        mask = batch["attention_mask"].unsqueeze(-1).float()
        pooled = (model(**batch).last_hidden_state * mask).sum(1) / mask.sum(1).clamp(min=1e-9)
        return nn.functional.normalize(pooled, dim=1)

    return embed


def distilgpt2(require):
    tokenizer, model = pretrained("distilbert/distilgpt2", "AutoModelForCausalLM", require)
    prompt = tokenizer("The capital of France is", return_tensors="pt")
    return lambda: model.generate(**prompt, max_new_tokens=2, do_sample=True, top_k=5)


def einops_model(require):
    torch.manual_seed(0)
    patches = nn.Sequential(
        Rearrange("b c (h p) (w q) -> b (h w) (p q c)", p=2, q=2),
        nn.LayerNorm(12),
        nn.Linear(12, 24, bias=False),
    )
    pool = Reduce("b n d -> b d", "max")

    def train():
        parts = patches(torch.randn(2, 3, 4, 4)).split(8, dim=-1)
        q, k, v = (einops.rearrange(each, "b n (h d) -> b h n d", h=2) for each in parts)
        weights = einops.einsum(q, k, "b h i d, b h j d -> b h i j").softmax(dim=-1)
        mixed = einops.rearrange(weights @ v, "b h n d -> b n (h d)")
        loss = pool(einops.repeat(mixed, "b n d -> b (n r) d", r=2)).median()
        loss.backward()
        return loss.detach()

    return train


EXPECTED = {
    minilm: ("transformers/models/bert/", "torch.nn.functional.scaled_dot_product_attention"),
    distilgpt2: ("transformers/models/gpt2/", "Tensor.split"),
    einops_model: ("einops/", "Tensor.median"),
}
"""A folder whose calls must be checked, and an API that must be among the findings."""


@pytest.fixture(scope="module", params=EXPECTED, ids=lambda make: make.__name__)
def audited(request, require):
    program = request.param(require)
    torch.manual_seed(0)
    plain = program()
    torch.manual_seed(0)
    with ck.audit() as found:
        result = program()
    return found, plain, result, *EXPECTED[request.param]


def test_the_model_gives_what_it_gives_without_an_audit(audited):
    _, plain, result, *_ = audited
    assert torch.equal(plain, result)


def test_95_percent_of_the_distinct_calls_are_conclusive(audited):
    found, *_, folder, _ = audited
    calls = {(*map(each.labels.get, ("file", "line", "api")), each.verdict) for each in found}
    open_calls = {call[:3] for call in calls if call[3] == "inconclusive"}
    open_calls |= {(each.place.file, each.place.line, each.api) for each in found.summary.unchecked}
    distinct = {call[:3] for call in calls} | open_calls
    assert sum(file.startswith(folder) for file, *_ in distinct) >= 5
    assert len(open_calls) <= 0.05 * len(distinct), open_calls


def test_every_finding_reproduces_as_a_plain_script(audited):
    found, *_, api = audited
    findings = found.findings
    assert api in {each.labels["api"] for each in findings}
    sides = [run_forked(n, [each.to_script(n) for each in findings]) for n in ("torch", "paddle")]
    assert not [each.labels for each, a, b in zip(findings, *sides) if not shows(each, a, b)]
