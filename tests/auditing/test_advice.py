"""An audit's advice is the user's own statement, ported."""

import pytest

import compatkit as ck

PROGRAM = """\
import torch
from torch import nn
vocabulary, pad = 500, 257
table = nn.Embedding(vocabulary, 4, padding_idx=pad)
pool = nn.AvgPool1d(3,
                    stride=1, padding=1)
nn.init.ones_(table.weight)
h = pool(table(torch.tensor([[257, 1, 2], [3, 4, 257]])))
a, b = h.split(2, dim=2)
for part in b.split(1, dim=1):
    c = h.max(1)[0].sum() + torch.clamp_min(part, 0).sum()
optimizer = torch.optim.SGD(table.parameters(), lr=0.1)
optimizer.zero_grad()
"""


@pytest.fixture(scope="module")
def found():
    return ck.audit(PROGRAM)


def test_it_is_at_the_statement_that_must_change_with_its_own_arguments(found):
    advice = {row.place.line: row.advice for row in found.summary.rows}
    assert advice[8].lines == "table = Embedding(vocabulary, 4, padding_idx=pad)"
    assert advice[8].where.endswith("line 4")
    assert advice[5].lines == "pool = paddle.nn.AvgPool1D(3, stride=1, padding=1, exclusive=False)"
    assert advice[10].lines == "paddle.compat.split(b, 1, dim=1)"
    assert advice[11].lines == "c = paddle.compat.max(h, 1)[0].sum() + paddle.clip(part, 0).sum()"
    assert advice[13].lines == "optimizer.clear_grad(False)"


def test_what_is_copied_runs(found):
    names = {"vocabulary": 500, "pad": 257}
    exec(found.summary.rows[0].advice.code, names)
    assert names["table"].padding_idx == 257 and "class Embedding(" in str(found)


def test_findings_with_one_cause_are_told_once_and_silent_ones_first(found):
    text = str(found)
    assert text.count("takes the number of pieces") == 1 and "2 more with this cause" in text
    assert text.index("≠ value") < text.index("! missing")
