"""Real JupyterLab, in chromium."""

import jupyterlab_driver as lab
import nbformat
import pytest
from playwright.sync_api import expect

CELLS = {
    "load": "%load_ext compatkit\nimport compatkit as ck",
    "compare": "%%compare\nprint('<b id=injected>$x$</b>')\ntorch.arange(6)[2:].narrow(0, 0, 2)",
    "slider": "ck.explore('torch.arange(6)[skip:].narrow(0, 0, 2)', skip=(0, 1))",
    "matrix": "ck.sweep('torch.arange(n).split(2)', n=[4, 6])",
    "hang": "ck.explore('torch.pow(torch.tensor([2]), 1 - n)', n=(0, 2), timeout=3)",
}
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def page(chromium, tmp_path_factory):
    root = tmp_path_factory.mktemp("lab")
    cells = [nbformat.v4.new_code_cell(source) for source in CELLS.values()]
    kernel = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(
        nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), root / "t.ipynb"
    )
    with lab.server(root) as details:
        opened = lab.open_notebook(chromium, details, "t.ipynb", height=3000)
        lab.run_all(opened)
        yield opened
        opened.close()


def output(page, name):
    return page.locator(".jp-CodeCell").nth(list(CELLS).index(name)).locator(".jp-OutputArea")


def test_a_compare_cell_shows_both_sides(page):
    shown = output(page, "compare")
    expect(shown).to_contain_text("differs silently")
    expect(shown.locator("td > b")).to_have_text(["2 ≠", "3 ≠", "0 ≠", "1 ≠"])
    expect(shown).to_contain_text("<b id=injected>$x$</b>")
    expect(page.locator("#injected, .jp-OutputArea mjx-container")).to_have_count(0)


def test_moving_a_slider_changes_the_verdict(page):
    shown = output(page, "slider")
    expect(shown).to_contain_text("same: torch and paddle agree")
    shown.locator(".noUi-handle").press("ArrowRight")
    expect(shown).to_contain_text("differs silently")
    expect(shown.locator("pre").last).to_contain_text("skip = 1")


def test_clicking_a_matrix_cell_opens_its_case(page):
    shown = output(page, "matrix")
    expect(shown).not_to_contain_text("tuple of 3")
    shown.get_by_role("button", name="structure").click()
    expect(shown).to_contain_text("a tuple of 3 in torch")


def test_a_widget_survives_a_hang(page):
    shown = output(page, "hang")
    shown.locator(".noUi-handle").press("ArrowRight")
    expect(shown).to_contain_text("paddle did not finish")
    shown.locator(".noUi-handle").press("ArrowLeft")
    expect(shown).to_contain_text("same: torch and paddle agree")
