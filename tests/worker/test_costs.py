"""What is left out to save time must not show in what a case observes."""

import numpy as np

import compatkit as ck
from compatkit.worker.adapters.base import Adapter
from compatkit.worker.values import Encoder


class Counting(Adapter):
    lookups = 0

    def memory_of(self, tensor):
        self.lookups += 1
        return super().memory_of(tensor)


def test_finding_aliases_takes_work_in_proportion():
    adapter, arrays = Counting(), [np.ones(2) for _ in range(300)]
    encoder = Encoder(adapter)
    encoder.look_for_aliases_among({f"h[{at}]": each for at, each in enumerate(arrays)})
    node = encoder.encode([each[1:] for each in arrays])
    assert [each["aliases"] for each in node["items"]] == [[f"h[{at}]"] for at in range(300)]
    assert adapter.lookups == 600


def test_a_case_finds_the_generators_seeded_whatever_came_before():
    draws = ["np.random.randn(3)", "__import__('random').gauss()", "torch.poisson(torch.ones(9))"]
    others = ["torch.ones(1)", "torch.manual_seed(5)\nnp.random.seed(5)\n1", "torch.randn(2)"]
    codes = [code for draw in draws for other in others for code in (other, draw, draw)]
    values = {draw: set() for draw in draws}
    for result in ck.compare_many(codes):
        values.get(result.code, set()).add(repr([seen.value for seen in result.observations]))
    assert [len(each) for each in values.values()] == [1, 1, 1]


def test_code_that_does_not_compile_costs_a_batch_only_its_own_case():
    results = ck.compare_many(["torch.ones(1)", "torch.ones(1", "torch.ones(2)"])
    assert [each.verdict for each in results] == ["same", "inconclusive", "same"]


def test_a_change_to_an_old_variable_among_many_is_seen():
    start = "".join(f"v{at} = torch.zeros(2)\n" for at in range(100))
    fault, right = "torch.arange(6.)[2:].narrow(0, 1, 2)", "torch.arange(6.)[3:5]"
    results = ck.compare_many([f"{start}v0 = v0 + {value}" for value in (fault, right)])
    assert [each.verdict for each in results] == ["differs", "same"]


def test_a_weight_is_known_by_its_data_after_it_has_moved():
    code = "m = torch.nn.Linear(2, 3).double()\nm.weight.data.normal_()\nm(torch.ones(2).double())"
    ck.compare(code).expect()
