"""The labelled cases: model-written snippets, labelled by running them in fresh processes."""

import json
import random
from pathlib import Path

import pytest

import compatkit as ck

CASES = [
    case
    for path in sorted(Path(__file__).with_name("cases").glob("*.json"))
    for case in json.loads(path.read_text())
]
TIMEOUT = 4


def check(case, result):
    if "processor" in case.get("unstable", ""):
        assert result.aspects in ([], [case["aspect"]]) and result.verdict != "inconclusive"
        return
    assert result.verdict == case["verdict"], result
    if "unstable" in case:
        assert {case["aspect"], "crash", "hang"} & set(result.aspects), result
    elif case["aspect"]:
        assert case["aspect"] in result.aspects, result


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["code"][-60:])
def test_alone(case):
    result = ck.compare(case["code"], timeout=TIMEOUT)
    check(case, result)
    assert result.verdict in str(result) and result.verdict in result._repr_html_()


@pytest.mark.parametrize("seed", [0, 1])
def test_batched_in_shuffled_order(seed):
    cases = [case for case in CASES if seed == 0 or case["aspect"] != "hang"]
    random.Random(seed).shuffle(cases)
    results = ck.compare_many([case["code"] for case in cases], timeout=TIMEOUT)
    assert [result.code for result in results] == [case["code"] for case in cases]
    for case, result in zip(cases, results):
        check(case, result)
