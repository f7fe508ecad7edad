"""What a new user does first, run by an installed compatkit's own interpreter."""

import json
import os
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import nbformat

import compatkit as ck

folder = Path(sys.argv[1]).absolute()
command = str(Path(sys.executable).with_name("compatkit"))
assert Path(ck.__file__).is_relative_to(sys.prefix), ck.__file__


def status(url):
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).status
    except urllib.error.HTTPError as error:
        return error.code


def saved_widget(server):
    """A notebook with a widget, as the server stores it: the install must have enabled our hook."""
    output = nbformat.v4.new_output("display_data", ck.known("narrow").browse()._repr_mimebundle_())
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(outputs=[output])])
    body = json.dumps({"type": "notebook", "content": notebook}).encode()
    url = f"{server['url']}api/contents/saved.ipynb?token={server['token']}"
    assert status(urllib.request.Request(url, body, method="PUT")) == 201
    return (folder / "saved.ipynb").read_bytes()


folder.mkdir()
(folder / "index.ipynb").write_text("my edits")
runtime = folder / ".runtime"
env = {**os.environ, "JUPYTER_RUNTIME_DIR": str(runtime)}
with subprocess.Popen([command, "lab", folder, "--no-browser"], env=env, stderr=-3) as lab:
    try:
        while not any(path.stat().st_size for path in runtime.glob("jpserver-*.json")):
            assert lab.poll() is None, "compatkit lab exited"
            time.sleep(0.2)
        server = json.loads(next(runtime.glob("jpserver-*.json")).read_text())
        assert server["hostname"] == "127.0.0.1" and server["token"]
        start = f"{server['url']}api/contents/00_start.ipynb"
        assert (status(start), status(f"{start}?token={server['token']}")) == (403, 200)
        assert b"widget-view" not in saved_widget(server)
    finally:
        lab.terminate()
assert (folder / "index.ipynb").read_text() == "my edits"

subprocess.run([command, "check", folder / "00_start.ipynb"], check=True)
subprocess.run([command, "site", folder / "ops/03_narrow.ipynb", folder / "site"], check=True)
assert list(folder.glob("site/_images/*compare*.png")), "the manual or its pictures are missing"
assert not ck.translated(ck.SOLUTIONS / "why/03_narrow.1.txt", "zh").isascii()
assert ck.known("narrow")[0].silent
ck.compare_cpp("return at::arange(5, at::TensorOptions());").expect("dtype")
ck.compare_cpp("ASSERT_EQ(at::ones({2}).numel(), 2);", ["paddle", "paddle"]).expect("same")
code = "torch.arange(6)[2:].narrow(0, 1, 2)"
assert ck.compare(code).expect("value").fix().verified
assert [each.labels["api"] for each in ck.audit(code).findings] == ["Tensor.narrow"]
print(f"{folder.name}: lab, check, the site, the atlas, C++, compare, fix and audit all work")
