"""Pictures in real JupyterLab: at every width, untrusted, and with a slice picked live."""

import re

import jupyterlab_driver as lab
import nbformat
import numpy as np
import pytest
from playwright.sync_api import expect
from test_pictures import FLOOR, LOSSES, STRIPES, edited

import compatkit as ck

WITHOUT_SIDES = 5
KINDS = ["bool", "int32", "int64", "float32", "float64", "complex64"]
SLICES = """import compatkit as ck
start = "x = np.arange(300, dtype='float32').reshape(3, 10, 10) / 7\\n"
end = "{'a': torch.tensor(x[0, 0]), 'b': torch.tensor(x)}"
edit = "x[1, 4, 5] = 0\\n" + end.replace("torch", "paddle")
ck.slices(ck.compare(start + end, paddle=start + edit))"""


@pytest.fixture(scope="module")
def page(chromium, tmp_path_factory):
    """A notebook with saved outputs that nobody has trusted, beside one to run."""
    noise, long = "np.random.default_rng(0).normal(size={})", "x" * 150
    swept = ck.sweep(
        "torch.ones(2, dtype=a_dtype) * torch.ones(2, dtype=dtype)", a_dtype=KINDS, dtype=KINDS
    )
    shown = [
        swept,
        swept.where(a_dtype="int32"),
        ck.changes(swept[:2], swept[1:4]),
        ck.plot("x.relu()", x=(-2, 2), special=True, grad=True),
        ck.memory("x[1:].narrow(1, 2, 2)", x=(4, 6)),
        ck.compare(FLOOR),
        ck.compare(STRIPES),
        ck.compare(LOSSES.format(99), paddle=LOSSES.format(7)),
        edited((4, 4), "x *= 2", noise),
        edited((8, 8), "x[7, 7] *= 2", noise),
        edited((16,), "x *= 2", noise),
        edited((3, 3), "x *= 1 + 1e-6", noise + " * (1e30 + 1e30j)"),
        ck.compare("torch.ones(2).repeat_interleave(0)", ["torch", "paddle", "paddle:static"]),
        ck.compare(f"print('{long}')\n{{'{long}': '{long}'}}"),
        ck.trace(f"{long} = torch.arange(20.).reshape(4, 5)[1:]\n{long}.narrow(0, 1, 2)"),
    ]
    outputs = (
        nbformat.v4.new_output("display_data", {"text/html": s._repr_html_()}) for s in shown
    )
    cells = [nbformat.v4.new_code_cell("", outputs=[output]) for output in outputs]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    root = tmp_path_factory.mktemp("pictures")
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), root / "saved.ipynb")
    live = [nbformat.v4.new_code_cell(SLICES)]
    nbformat.write(nbformat.v4.new_notebook(cells=live, metadata=kernel), root / "live.ipynb")
    with lab.server(root) as details:
        opened = lab.open_notebook(chromium, details, "saved.ipynb")
        expect(opened.locator(".jp-OutputArea-output")).to_have_count(len(shown), timeout=60_000)
        yield opened
        opened.close()


MEASURE = """output => {
    const box = node => node.getBoundingClientRect()
    const all = [output, ...output.querySelectorAll('*')]
    // A narrow badge hides its words on purpose.
    const shown = all.filter(n => n.checkVisibility() && !n.closest('span[style*=hidden]'))
    const sides = [...output.querySelector('tr[style*=flex]')?.children ?? []].map(box)
    return {
        scrolls: shown.some(node => node.clientWidth && node.scrollWidth > node.clientWidth + 1),
        spills: shown.some(node => box(node).right > box(output).right + 1),
        abreast: sides.every(side => side.top == sides[0].top),
        height: sides.at(-1)?.bottom - sides[0]?.top,
        broken: [...output.querySelectorAll('img')].some(img => !img.naturalWidth || !img.alt),
    }
}"""


def resize(page, width):
    page.set_viewport_size({"width": width, "height": 844})
    page.wait_for_function(
        "w => Math.abs(jupyterapp.shell.currentWidget.node.offsetWidth - w) < 100", arg=width
    )


@pytest.mark.parametrize("width", [390, 600, 768, 1400, 1920])
def test_both_sides_are_in_view_and_nothing_scrolls_sideways(page, width):
    resize(page, width)
    assert page.locator(".jp-mod-trusted.jp-OutputArea-output").count() == 0
    assert page.locator(".jp-OutputArea-output img").count() == 5
    for at, output in enumerate(page.locator(".jp-OutputArea-output").all()):
        seen = output.evaluate(MEASURE)
        assert not (seen["scrolls"] or seen["spills"] or seen["broken"]), (at, seen)
        if at >= WITHOUT_SIDES:
            assert 0 < seen["height"] < 740 and (seen["abreast"] or width < 1400), (at, seen)
    badges = page.locator(".jp-OutputArea-output").first.locator("td > span")
    room = badges.evaluate_all(
        "nodes => nodes.map(n => n.parentNode.getBoundingClientRect().right - "
        "n.getBoundingClientRect().left)"
    )
    assert len(room) == len(KINDS) ** 2 and min(room) > 18


def test_the_user_picks_a_slice_and_reads_exact_values(page):
    page.set_viewport_size({"width": 1150, "height": 1000})
    page.evaluate(
        "jupyterapp.commands.execute('docmanager:open', {path: 'live.ipynb'}).then(() => 0)"
    )
    page.wait_for_function("jupyterapp.shell.currentWidget.title.label == 'live.ipynb'")
    lab.run_all(page)
    shown = page.locator(".jp-NotebookPanel:visible .jp-OutputArea")
    exact = np.arange(300, dtype="float32") / 7
    words = f"[1, 4, 5]: {exact[145]!s} in torch, 0.0 in paddle, which differ"
    expect(shown).to_contain_text(words, timeout=60_000)
    shown.locator(".noUi-handle").first.press("ArrowRight")
    words = f"[2, 4, 5]: {exact[245]!s} in torch, {exact[245]!s} in paddle"
    expect(shown).to_contain_text(words, timeout=60_000)
    expect(shown.locator("img").first).to_have_attribute("alt", re.compile(r"\[2, :, :\]"))
    expect(shown).not_to_contain_text("which differ")
    shown.locator("select").select_option("result['a']")
    expect(shown).to_contain_text("result['a'][0]: 0.0 in torch", timeout=60_000)
    expect(shown.locator(".noUi-handle")).to_have_count(1)
    shown.locator("select").select_option("result['b']")
    expect(shown.locator("img")).to_have_count(2, timeout=60_000)
    resize(page, 390)
    seen = shown.locator(".widget-html:visible").last.evaluate(MEASURE)
    assert not (seen["scrolls"] or seen["spills"]) and 0 < seen["height"] < 740, seen
