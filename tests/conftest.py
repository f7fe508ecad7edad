import os

import pytest
from jupyterlab_driver import browser, find_browser


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run only the first test of each file")


def pytest_collection_modifyitems(config, items):
    if config.option.quick:
        firsts = {item.path: item for item in reversed(items)}
        kept = [item for item in items if item.path.suffix != ".py" or firsts[item.path] is item]
        config.hook.pytest_deselected(items=list(set(items) - set(kept)))
        items[:] = kept


def pytest_configure(config):
    """Tests and notebooks share a C++ cache that is not the user's."""
    os.environ["COMPATKIT_CACHE"] = str(config.rootpath / ".pytest_cache" / "compatkit")


@pytest.fixture(scope="session")
def require():
    """require(found, "what is missing") skips a test on a user's machine, and fails it in CI."""

    def check(found, reason):
        if not found:
            (pytest.fail if os.environ.get("COMPATKIT_NO_SKIP") else pytest.skip)(reason)

    return check


@pytest.fixture(scope="module")
def chromium(require):
    require(find_browser(), "no chromium on PATH, so the browser tests did not run")
    with browser() as launched:
        yield launched
