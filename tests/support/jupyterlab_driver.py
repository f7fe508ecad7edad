"""Drives a real JupyterLab in chromium. As a script, it takes screenshots of a notebook:

python tests/support/jupyterlab_driver.py NOTEBOOK FOLDER [--dark] [--run]
"""

import argparse
import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BROWSER_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
SETTINGS = {
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/notebook-extension:tracker": {"windowingMode": "none"},
}
FONTS = """<fontconfig>
<dir>{ours}</dir> <dir>/usr/share/fonts</dir> <cachedir>{cache}</cachedir>
<alias binding="same">
  <family>monospace</family> <prefer><family>DejaVu Sans Mono</family></prefer>
</alias>
<match><edit name="family" mode="append" binding="same"><string>DejaVu Sans</string></edit></match>
</fontconfig>"""


def find_browser():
    names = [os.environ.get("CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome"]
    return next(filter(None, map(shutil.which, names)), None)


@contextlib.contextmanager
def browser():
    """Draws with matplotlib's fonts. The machine's own would change every size that tests take."""
    import matplotlib
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as cache:
        ours, fonts = Path(matplotlib.get_data_path(), "fonts", "ttf"), Path(cache, "fonts.conf")
        fonts.write_text(FONTS.format(ours=ours, cache=cache))
        launched = playwright.chromium.launch(
            executable_path=find_browser(),
            args=BROWSER_FLAGS,
            env={**os.environ, "FONTCONFIG_FILE": str(fonts)},
        )
        with contextlib.closing(launched):
            yield launched


def wait_for_server(runtime, process):
    """The connection details that a starting Jupyter server writes into its runtime folder."""
    for _ in range(1200):
        assert process.poll() is None, "JupyterLab exited"
        for path in Path(runtime).glob("jpserver-*.json"):
            with contextlib.suppress(ValueError):
                return json.loads(path.read_text())
        time.sleep(0.1)
    raise TimeoutError("JupyterLab did not start")


@contextlib.contextmanager
def server(root, dark=False):
    """Serves `root` on loopback, with this checkout's Jupyter settings and not the user's."""
    with tempfile.TemporaryDirectory() as home:
        theme = {"theme": "JupyterLab Dark" if dark else "JupyterLab Light"}
        for name, values in {**SETTINGS, "@jupyterlab/apputils-extension:themes": theme}.items():
            path = Path(home, "settings", name.replace(":", "/") + ".jupyterlab-settings")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(values))
        folders = ("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR")
        env = {
            **os.environ,
            **dict.fromkeys(folders, home),
            "JUPYTERLAB_SETTINGS_DIR": f"{home}/settings",
            "JUPYTER_CONFIG_PATH": str(Path(__file__).parents[2] / "etc/jupyter"),
            "JUPYTER_TOKEN": secrets.token_hex(16),
        }
        command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"]
        command += ["--ip=127.0.0.1", f"--port={20000 + secrets.randbelow(10000)}"]
        command += ["--expose-app-in-browser", "--LabApp.extension_manager=readonly"]
        process = subprocess.Popen(command, cwd=root, env=env, stderr=subprocess.DEVNULL)
        try:
            yield wait_for_server(home, process)
        finally:
            process.terminate()
            process.wait(60)


def command(page, name):
    page.evaluate("name => { window.jupyterapp.commands.execute(name) }", name)


def open_notebook(launched, details, name, height=1400):
    page = launched.new_page(viewport={"width": 1150, "height": height})
    page.set_default_timeout(120_000)
    workspace = secrets.token_hex(4)
    page.goto(f"{details['url']}lab/workspaces/{workspace}/tree/{name}?token={details['token']}")
    page.wait_for_selector(".jp-Notebook .jp-Cell")
    page.evaluate("window.jupyterapp.restored.then(() => window.jupyterapp.shell.collapseLeft())")
    return page


def run_all(page):
    page.wait_for_function(
        "window.jupyterapp.shell.currentWidget.sessionContext.session?.kernel?.status == 'idle'"
    )
    page.evaluate("window.jupyterapp.commands.execute('notebook:run-all-cells').then(() => 0)")


def screenshots(notebook, folder, dark, run):
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as root, server(root, dark) as details, browser() as chrome:
        shutil.copy(notebook, root)
        page = open_notebook(chrome, details, notebook.name, height=1900)
        if run:
            run_all(page)
        page.wait_for_timeout(2500)
        panel = page.locator(".jp-NotebookPanel .jp-WindowedPanel-outer")
        height = page.locator(".jp-NotebookPanel .jp-WindowedPanel-viewport").bounding_box()
        for number, top in enumerate(range(0, int(height["height"]), 1750)):
            panel.evaluate("(node, top) => { node.scrollTop = top }", top)
            page.wait_for_timeout(500)
            path = folder / f"{notebook.stem}-{'dark' if dark else 'light'}-{number}.png"
            panel.screenshot(path=path)
            print(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebook", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--dark", action="store_true")
    parser.add_argument("--run", action="store_true", help="run it first, for live widgets")
    screenshots(**vars(parser.parse_args()))
