"""The project itself: its pins and its public names."""

import re
import tomllib
from pathlib import Path

import yaml

import compatkit as ck

ROOT = Path(__file__).parent.parent


def test_the_conda_pins_agree_with_pips():
    pins = dict(re.findall(r"(?m)^([\w-]+)==(\S+)", (ROOT / "constraints.txt").read_text()))
    *conda, pip = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    found = dict(re.split("==?", each) for each in (*conda, *pip["pip"]) if "=" in each)
    found["torch"] = found.pop("pytorch-cpu")
    del found["python"], pins["mypy"], pins["ruff"], pins["transformers"]
    assert found == pins
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert pins.keys() <= {re.match(r"[\w-]+", each)[0] for each in needed}


def test_a_folder_does_not_hide_the_function_of_its_name():
    exec("import compatkit.atlas.plan, compatkit.trace.run, compatkit.explore.plot", {})
    assert all(map(callable, (ck.atlas, ck.trace, ck.explore)))
