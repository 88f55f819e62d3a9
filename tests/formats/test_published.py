"""Models by name, from a server of our own that answers as the Hugging Face Hub does."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from dprun import DP, DprunError
from dprun.formats.published import MODELS
from support.cases import DPA2
from support.lammps_runs import EXECUTABLES, style
from support.structures import EXAMPLE, alloy

NAME = "Alloy-1.0"
DIGEST = hashlib.sha256(DPA2.read_bytes()).hexdigest()
# Each process of a test learns one more name as it starts.
REGISTER = f"""
from dprun.formats.published import MODELS, Published
MODELS[{NAME!r}] = Published("tests/alloy", "alloy.pt", {DIGEST!r})
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append((self.command, self.path))
        self.send_response(200 if self.path.startswith("/tests/alloy/resolve/") else 404)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", f'"{DIGEST}"')
        self.send_header("Content-Length", str(DPA2.stat().st_size))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.contents)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.contents = [], DPA2.read_bytes()
        (tmp_path / "sitecustomize.py").write_text(REGISTER)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        monkeypatch.chdir(tmp_path)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def n_downloads(hub):
    return hub.requests.count(("GET", "/tests/alloy/resolve/main/alloy.pt"))


def dprun(*words, status=0):
    process = subprocess.run([EXECUTABLES / "dprun", *words], capture_output=True, text=True)
    assert process.returncode == status, process.stderr
    assert "Traceback" not in process.stderr
    return process.stderr if status else process.stdout


def test_a_model_is_fetched_once(hub, tmp_path):
    assert json.loads(dprun("models", "--json")) == dict.fromkeys([*MODELS, NAME])
    assert dict(map(str.split, dprun("models").splitlines())) == dict.fromkeys([*MODELS, NAME], "-")
    path = dprun("models", "fetch", NAME.upper()).strip()
    assert json.loads(dprun("models", "--json"))[NAME] == path
    assert n_downloads(hub) == 1

    hub.requests.clear()
    alloy().write("atoms.traj")
    script = f"""
import ase.io, dprun
print(dprun.DP({NAME!r}).get_potential_energy(ase.io.read("atoms.traj")))
"""
    energy = float(subprocess.check_output([sys.executable, "-c", script]))
    assert not hub.requests
    assert energy == pytest.approx(DP(DPA2).get_potential_energy(alloy()), abs=1e-9)


@pytest.mark.long
def test_one_rank_downloads(hub, lmp):
    script = f'{lmp.read(alloy())}\n{style("MODEL")}\nrun 0\nprint "energy $(pe:%.8f)"'
    lines = []
    for model in (NAME, DPA2):
        lmp.run(script.replace("MODEL", str(model)), ranks=2)
        lines += [line for line in lmp.output.splitlines() if line.startswith("energy")]
    assert len(lines) == 2
    assert lines[0] == lines[1]
    assert n_downloads(hub) == 1


def test_a_file_of_that_name_comes_first(hub, tmp_path):
    (tmp_path / NAME).write_bytes(EXAMPLE.read_bytes())
    assert json.loads(dprun("info", NAME, "--json"))["file"] == str(tmp_path / NAME)
    assert not hub.requests


def test_a_damaged_copy_is_replaced(hub, tmp_path):
    path = tmp_path / dprun("models", "fetch", NAME).strip()
    path.write_bytes(b"damaged")
    dprun("models", "fetch", NAME)
    assert path.read_bytes() == DPA2.read_bytes()


@pytest.mark.parametrize("fault", ["checksum", pytest.param("cut", marks=pytest.mark.long)])
def test_a_bad_download_leaves_nothing(fault, hub, tmp_path):
    hub.contents = hub.contents[::-1] if fault == "checksum" else hub.contents[:1000]
    message = dprun("models", "fetch", NAME, status=1)
    assert ("has the checksum" if fault == "checksum" else "cannot download") in message
    assert not list((tmp_path / "cache").glob("*/blobs/*"))
    assert json.loads(dprun("models", "--json"))[NAME] is None

    hub.contents = DPA2.read_bytes()
    assert (tmp_path / dprun("models", "fetch", NAME).strip()).read_bytes() == hub.contents


def test_offline(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    message = dprun("info", NAME, status=1)
    assert "offline mode" in message
    assert f"dprun models fetch {NAME}" in message
    assert not hub.requests


@pytest.mark.long
def test_no_network(hub):
    hub.shutdown()
    hub.server_close()
    assert "refused" in dprun("models", "fetch", NAME, status=1)


def test_names_that_are_nearly_right(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(DprunError, match=r"does not exist. Is the published model DPA-3.1-3M"):
        DP("DPA-3.1-3M.pt")
    assert "there are DPA-3.3-1M" in dprun("models", "fetch", "DPA-9", status=1)
