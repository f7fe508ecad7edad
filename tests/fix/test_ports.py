"""Whole programs, in the manner of public ones, get ports that people could merge."""

import pytest
from plain_scripts import run_forked
from programs_to_port import NAMES, fixed, growth, path_of, resized

import compatkit as ck

_ALONE = """\
import os, runpy, sys
sys.modules["torch"] = None
os.chdir({folder!r})
sys.path.insert(0, {folder!r})
runpy.run_path({main!r}, run_name="__main__")
"""


@pytest.mark.parametrize("name", NAMES)
def test_a_port_is_short_runs_alone_and_is_right_at_another_size(name, tmp_path):
    fix = fixed(name)
    assert fix.verified, fix.remaining
    own, helpers = growth(fix)
    assert own <= 1.1 and helpers <= 140
    main = fix.write(tmp_path)[0]
    (ran,) = run_forked("paddle", [_ALONE.format(folder=str(tmp_path), main=str(main))])
    assert ran.code == 0 and ran.printed
    larger, port = (resized(p.read_text(), lambda size: size + 1) for p in (path_of(name), main))
    port = f"import sys\nsys.path.insert(0, {str(tmp_path)!r})\n{port}" if fix.files else port
    ck.compare(larger, paddle=port, path=path_of(name), timeout=120).expect("same")
