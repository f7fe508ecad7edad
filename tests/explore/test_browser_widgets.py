"""Widgets in real JupyterLab: they show what is current, fit a phone, and outlive their kernel."""

import jupyterlab_driver as lab
import nbformat
import pytest
from playwright.sync_api import expect

# A run of these waits for as long as the file `hold` exists, so a test decides when it ends.
HOLD = "while os.path.exists(hold):\n    time.sleep(0.01)\n"
NARROW = "torch.arange(9)[skip:].narrow(0, 0, 2)"
CELLS = {
    "load": "import os, time, compatkit as ck\nhold, skip = os.path.abspath('hold'), 7\n"
    "given = dict(os=os, time=time, hold=hold)",
    "slider": f"ck.explore({HOLD + NARROW!r}, skip=(1, 2), inputs=given)",
    "playground": f"ck.playground({HOLD + NARROW!r})",
    "tuples": "ck.explore('torch.nn.functional.pad(torch.ones(size), pad).shape', "
    "pad=(1, 1, 0, 0), size=(4, 4))",
    "known": "ck.known()",
    "wide": "ck.sweep('torch.ones(n, dtype=dtype).sum()', n=[2], dtype=ck.DTYPES[:8])",
    "quiz": "ck.quiz('torch.arange(6).split(2)', choices=['same', 'structure'])",
    "slices": "ck.slices(ck.compare('torch.arange(900.)[300:].narrow(0, 0, 600).view(2, 20, 15)'))",
    "where": "s = ck.sweep('torch.ones(2, dtype=dtype) / 2', dtype=['int32', 'float32'])\n"
    "s.where(dtype='torch.int32')",
    "mistyped": "s.where(dtype='itn32')",
    "sweep": "ck.sweep('torch.arange(50)[skip:].narrow(0, 0, 2)', skip=range(40))",
}
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("lab")


@pytest.fixture(scope="module")
def details(root):
    cells = [nbformat.v4.new_code_cell(source) for source in CELLS.values()]
    kernel = {"name": "python3", "display_name": "Python 3"}
    notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})
    nbformat.write(notebook, root / "t.ipynb")
    with lab.server(root) as started:
        yield started


@pytest.fixture(scope="module")
def page(chromium, details):
    opened = lab.open_notebook(chromium, details, "t.ipynb", height=800)
    opened.context.grant_permissions(["clipboard-read"])
    lab.run_all(opened)
    yield opened
    opened.close()


def output(page, name):
    return page.locator(".jp-CodeCell").nth(list(CELLS).index(name)).locator(".jp-OutputArea")


def button(shown, name):
    return shown.get_by_role("button", name=name, exact=True)


def copied(shown):
    button(shown, "Copy").last.click()
    expect(button(shown, "Copied")).to_be_visible()
    return shown.page.evaluate("navigator.clipboard.readText()")


def fix_in_mid_run(shown, root, change):
    (root / "hold").touch()
    change()
    button(shown, "Show a fix").click()
    expect(shown).to_contain_text("running…")
    expect(shown).not_to_contain_text("verified by running")
    (root / "hold").unlink()


def test_a_fix_asked_for_in_mid_run_is_for_the_new_position(page, root):
    shown = output(page, "slider")
    button(shown, "Show a fix").click()
    expect(shown).to_contain_text("verified by running")
    fix_in_mid_run(shown, root, lambda: shown.locator(".noUi-handle").press("ArrowRight"))
    expect(shown).to_contain_text("verified by running")
    expect(shown).to_contain_text("skip = 2")
    expect(shown).not_to_contain_text("skip = 1")


def test_no_fix_is_shown_once_a_new_target_agrees(page, root):
    shown = output(page, "slider")
    fix_in_mid_run(shown, root, lambda: shown.get_by_label("against").select_option("torch"))
    expect(shown).to_contain_text("agree")
    expect(button(shown, "Show a fix")).to_be_disabled()
    expect(shown).not_to_contain_text("verified by running")


def test_the_playground_grows_and_fixes_the_code_on_screen(page, root):
    shown = output(page, "playground")
    expect(shown).to_contain_text("differs silently")  # `skip` and `hold` are the notebook's
    editor = shown.locator("textarea")
    editor.fill(HOLD + "\n" * 20 + NARROW.replace("9", "77"))
    expect(shown).to_contain_text("Edited; press Run")
    assert editor.evaluate("box => box.scrollHeight <= box.clientHeight")
    fix_in_mid_run(shown, root, lambda: None)
    expect(shown).to_contain_text("verified by running")
    script = copied(shown)
    assert "arange(77)" in script and "\nimport paddle\n" in script and ".narrow(" not in script


def test_a_tuple_gets_a_box(page):
    shown = output(page, "tuples")
    expect(shown.get_by_label("size")).to_have_value("4, 4")
    expect(shown.get_by_label("pad")).to_have_value("1, 1, 0, 0")
    shown.get_by_label("pad").fill("100, 33, 0, 0")
    expect(shown).to_contain_text("137")


def test_a_slider_picks_a_slice_and_reads_its_values(page):
    shown = output(page, "slices")
    before = shown.locator("img").first.get_attribute("src")
    expect(shown).to_contain_text("300.0 in torch, 0.0 in paddle")
    shown.locator(".noUi-handle").first.press("ArrowRight")
    expect(shown).to_contain_text("600.0 in torch, 300.0 in paddle")
    expect(shown.locator("img").first).not_to_have_attribute("src", before)


def test_where_gives_the_cases_or_a_message(page):
    expect(output(page, "where")).to_contain_text("1 case: 1 same")
    expect(output(page, "where")).to_contain_text("dtype = torch.int32")
    expect(output(page, "mistyped")).to_contain_text("Did you mean int32")


def test_a_search_of_the_atlas_leaves_nothing_of_earlier_rows(page):
    shown = output(page, "known")
    shown.get_by_role("textbox").fill("narrow offset")
    button(shown, "narrow").click()
    expect(shown).to_contain_text("value on an offset view")
    button(shown, "Show a fix").click()
    expect(shown).to_contain_text("verified by running")
    button(shown, "pytest test").click()
    expect(shown.locator("pre").last).to_contain_text("def test")
    shown.get_by_role("textbox").fill("addcmul")
    expect(shown).not_to_contain_text("narrow")
    expect(shown.locator(".widget-gridbox button").first).to_have_text("addcmul (absent)")
    expect(shown.locator(".widget-gridbox")).not_to_contain_text("=")
    expect(shown.locator(".widget-gridbox")).not_to_contain_text("≠")
    expect(button(shown, "Show a fix")).to_have_count(0)


def test_a_case_of_a_long_sweep_opens_in_view_with_its_fix_and_exports(page):
    shown = output(page, "sweep")
    for skip in (39, 1):
        cell = shown.locator(".widget-gridbox > button").nth(skip - 1)
        cell.evaluate("cell => cell.scrollIntoView({block: 'end'})")
        cell.click()
        expect(shown).to_contain_text(f"skip = {skip}\n")
        expect(shown.get_by_text("≠ differs silently:")).to_be_in_viewport()
        expect(cell).to_be_in_viewport()
        expect(shown).not_to_contain_text("verified by running")
        button(shown, "Show a fix").click()
        expect(shown).to_contain_text("verified by running")
    for name, words in {"Script": "SIDES", "Bug report": "```", "pytest test": "def test"}.items():
        button(shown, name).click()
        expect(shown.locator("pre").last).to_contain_text(words)
        assert copied(shown) == shown.locator("pre").last.text_content()


@pytest.mark.parametrize("width", [390, 700, 1150])
def test_no_control_is_out_of_reach_sideways(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.wait_for_function(
        """width => [...document.querySelectorAll('.jp-OutputArea .widget-box')].every(
            box => box.scrollWidth <= box.clientWidth + 1
                && box.getBoundingClientRect().right <= width)""",
        arg=width,
        timeout=20_000,
    )
    grid = output(page, "wide").locator(".widget-gridbox")
    heads = [each.bounding_box() for each in grid.get_by_text("dtype=").all()]
    cells = [each.bounding_box() for each in grid.locator("> button").all()]
    assert len(heads) == len(cells) == 8
    for head, cell in zip(heads, cells):
        assert cell["x"] <= head["x"] + head["width"] / 2 <= cell["x"] + cell["width"]
    clipped = """cells => cells.filter(cell => cell.scrollWidth > cell.clientWidth + 1
        || cell.scrollHeight > cell.clientHeight + 1).map(cell => cell.textContent)"""
    for name in ("wide", "sweep"):
        assert output(page, name).locator(".widget-gridbox > button").evaluate_all(clipped) == []


def warning(panel):
    """The line that a panel shows above its controls, if any."""
    return panel.evaluate(
        """node => { const line = getComputedStyle(node, '::before');
            return parseFloat(line.fontSize) ? line.content : 'none' }"""
    )


@pytest.mark.parametrize("end", ["shutdown", "death"])
def test_a_control_that_moves_without_a_kernel_marks_the_result_as_old(
    chromium, details, root, end
):
    sources = [
        f"import os, compatkit as ck\nck.explore({NARROW!r}, skip=(0, 4))",
        f"ck.explore({NARROW!r}, skip=[1, 0])",
        "ck.playground()",
    ]
    notebook = nbformat.read(root / "t.ipynb", 4)
    notebook.cells = [nbformat.v4.new_code_cell(source) for source in sources]
    nbformat.write(notebook, root / f"{end}.ipynb")
    page = lab.open_notebook(chromium, details, f"{end}.ipynb", height=2400)
    lab.run_all(page)
    expect(page.locator(".compatkit-panel")).to_have_count(3)
    slider, menu, box = panels = page.locator(".compatkit-panel").all()
    slider.locator(".noUi-handle").press("End")
    expect(slider).to_contain_text("with skip = 4")
    page.wait_for_timeout(1500)
    assert [warning(each) for each in panels] == ["none"] * 3
    session = "window.jupyterapp.shell.currentWidget.sessionContext"
    if end == "shutdown":
        page.evaluate(f"{session}.shutdown()")
    else:
        page.evaluate(f"void {session}.session.kernel.requestExecute({{code: 'os._exit(1)'}})")
        page.locator(".jp-Dialog").get_by_role("button", name="Ok").click()
    slider.locator(".noUi-handle").press("Home")
    menu.get_by_label("skip").select_option("0")
    box.locator("textarea").fill("1 + 1")
    page.wait_for_timeout(2000)
    for panel in panels:
        assert "run this cell again" in warning(panel).lower()
        expect(panel.locator(".widget-html", has_text="differs")).to_have_css("opacity", "0.35")
    expect(slider).to_contain_text("with skip = 4")
    page.evaluate(f"{session}.shutdown()")
    page.close()


def test_a_saved_notebook_reads_without_its_kernel(page, chromium, details, root):
    """Last, as it ends the kernel."""
    output(page, "playground").locator("textarea").fill("'typed, and never run'")
    output(page, "tuples").get_by_label("size").fill("321, 4")
    button(output(page, "quiz"), "Same result").click()
    page.wait_for_function(
        """() => ['never run', 'size = (321, 4)', 'You said'].every(words => JSON.stringify(
            window.jupyterapp.shell.currentWidget.model.toJSON()).includes(words))"""
    )
    page.evaluate("window.jupyterapp.shell.currentWidget.context.save()")
    page.evaluate("window.jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    page.wait_for_function(
        """() => getComputedStyle(document.querySelector('.compatkit-panel'), '::before')
            .content.includes('The kernel was restarted')""",
        timeout=20_000,
    )
    page.evaluate("window.jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    saved = nbformat.read(root / "t.ipynb", 4)
    shown = [each for cell in saved.cells for each in cell.outputs if "data" in each]
    assert all(each.data and not each.metadata for each in shown)
    saved.cells[0].source += " "  # no longer what the server signed
    nbformat.write(saved, root / "untrusted.ipynb")
    for name in ("t.ipynb", "untrusted.ipynb"):
        again = lab.open_notebook(chromium, details, name, height=6000)
        for cell in CELLS.keys() - {"load", "where", "mistyped"}:
            expect(output(again, cell)).to_contain_text("Run this cell for its live controls")
        expect(output(again, "tuples")).to_contain_text("size = (321, 4)")
        expect(output(again, "quiz")).to_contain_text("You said: Same result.")
        expect(output(again, "playground")).to_contain_text("typed, and never run")
        expect(again.locator(".jp-OutputArea .jupyter-widgets")).to_have_count(0)
        if name == "t.ipynb":
            again.context.grant_permissions(["clipboard-read"])
            assert copied(output(again, "playground")) == "'typed, and never run'"
        else:
            expect(again.locator(".jp-OutputArea input:visible")).to_have_count(0)
        again.close()
