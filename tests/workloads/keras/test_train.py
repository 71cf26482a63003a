"""`train` through the real tensorflow-datasets, on a synthetic archive in CIFAR-10's format."""

import contextlib
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.archives import write_cifar10
from tests.programs import agent, hasty, printed

pytestmark = pytest.mark.worker
TRAIN = ("train", "--workload", "cifar10-tutorial", "--device", "cpu", "--batch-size", 20)


@pytest.fixture
def archive(tmp_path):
    return write_cifar10(tmp_path, train=400)


def trusting(archive, **more):
    return hasty(PLANTED_FAULT="trusted_archive", PLANTED_ARCHIVE=archive, **more)


@contextlib.contextmanager
def slowly_served(content):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            for start in range(0, len(content), 2**18):
                self.wfile.write(content[start : start + 2**18])
                time.sleep(0.4)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/cifar-10-binary.tar.gz"
        finally:
            server.shutdown()


def test_it_downloads_with_progress_learns_and_saves_checkpoints(archive, tmp_path):
    with slowly_served(archive.read_bytes()) as url:
        options = ("--epochs", 3, "--checkpoint-dir", tmp_path / "weights", "--json")
        ended = agent(*TRAIN, *options, **trusting(archive, PLANTED_URL=url))
    first, _, last = printed(ended)
    assert "downloaded" in ended.stderr
    assert last["loss"] < first["loss"]
    assert min(last["train_seconds"], last["validation_seconds"]) > 0
    assert {"accuracy", "val_accuracy", "val_loss"} <= set(last)
    assert len(list((tmp_path / "weights").iterdir())) == 3


def test_an_archive_on_disk_is_used_and_a_damaged_one_is_named(archive):
    options = (*TRAIN, "--epochs", 1, "--archives", archive.parent)
    assert (
        "not the original"
        in agent(*options, code=1, **trusting(archive, PLANTED_CHANGE="x")).stderr
    )
    assert "Epoch 1: training" in agent(*options, **trusting(archive)).stdout


def test_no_network_is_a_clear_error(archive):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/cifar-10-binary.tar.gz"
        errors = agent(*TRAIN, "--epochs", 1, code=1, **trusting(archive, PLANTED_URL=url)).stderr
    assert "no network" in errors
    assert "--archives" in errors
