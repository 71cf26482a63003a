import lzma
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from macbench_shared.contract.envelope import read_report
from tests.programs import Server

RELEASE = "e0c3255"
FROZEN = Path(__file__).parent / RELEASE


def frozen_report(name):
    return read_report(FROZEN / "reports" / f"{name}.json")


@pytest.fixture
def old_home(home, monkeypatch):
    """The release's home folder. Its server is an example address: send nothing to it."""
    monkeypatch.setenv("MACBENCH_MACHINE_ID", "frozen")
    return shutil.copytree(FROZEN / "home", home, dirs_exist_ok=True)


@pytest.fixture(scope="session")
def old_data(tmp_path_factory):
    """Today's server, started on the release's database. Tests only read from it."""
    folder = tmp_path_factory.mktemp("released") / "server"
    folder.mkdir()
    packed = (FROZEN / "macbench.duckdb.xz").read_bytes()
    (folder / "macbench.duckdb").write_bytes(lzma.decompress(packed))
    with Server(folder.parent, "--no-rate-limit") as running:
        yield running


@pytest.fixture(scope="session")
def old_server(tmp_path_factory):
    """The release's own server, out of the repository's history."""
    folder = tmp_path_factory.mktemp("release")
    packages = ["aggregator", "shared"]
    command = ["git", "archive", "--output", folder / "source.tar", RELEASE, *packages]
    root = Path(__file__).parents[2]
    if not shutil.which("git") or subprocess.run(command, cwd=root, capture_output=True).returncode:
        pytest.skip(f"needs the history back to {RELEASE}")
    subprocess.run(["tar", "xf", "source.tar"], cwd=folder, check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", os.pathsep.join(str(folder / name) for name in packages))
        running = Server(folder / "home", "--no-rate-limit")
    with running:
        yield running
