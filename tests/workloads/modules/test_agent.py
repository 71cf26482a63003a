"""`--model FILE.py:FUNCTION` through the real agent."""

import base64
import json

import pytest

from tests.programs import agent, hasty, printed
from tests.workloads.keras.running import python_of

pytestmark = pytest.mark.worker
ONCE = ("--repeat", 1, "--device", "cpu", "--json")
GRAPH = """
import torch
from .layers import Graph
def build():
    return Graph(8, 3), ((torch.rand(10, 8), torch.rand(10, 10)), torch.randint(3, (10,)))
"""
LAYERS = """
import os, time, torch
class Graph(torch.nn.Linear):
    calls = 0
    def forward(self, nodes, links):
        Graph.calls += 1
        if os.environ.get("FAIL") and Graph.calls > 40:
            raise RuntimeError("bad row for Jane Roe")
        return links @ super().forward(nodes)
"""


@pytest.fixture
def graph(tmp_path):
    """In a folder without an __init__.py, from which it imports relatively."""
    (tmp_path / "nets").mkdir()
    (tmp_path / "nets" / "graph.py").write_text(GRAPH)
    (tmp_path / "nets" / "layers.py").write_text(LAYERS)
    return "--model", f"{tmp_path}/nets/graph.py:build", "--python", python_of("torch")


def test_examples_are_trained_as_given_and_their_shapes_recorded(graph):
    ended = agent("run", *graph, *ONCE, **hasty())
    [row] = printed(ended)
    assert (row["status"], row["batch_size"]) == ("ok", 1)
    assert row["input_shapes"] == [[10, 8], [10, 10]]
    assert "add --batch-size 10" in ended.stderr


def test_a_batch_size_that_would_be_a_guess_is_refused(graph):
    told = agent("run", *graph, "--batch-size", 2, *ONCE, code=1).stderr
    assert "without guessing" in told
    assert "macbench-agent watch" in told


def test_an_errors_text_is_shown_but_neither_signed_nor_sent(graph, home, server):
    ended = agent("submit", *graph, "--server", server.url, *ONCE, code=3, **hasty(FAIL=1))
    assert "Jane Roe" in ended.stderr
    assert printed(ended)[0]["detail"] == "Training the model raised RuntimeError."
    [file] = (home / "reports").iterdir()
    assert b"Jane" not in base64.b64decode(json.loads(file.read_text())["payload"])
    assert server.http.get(f"/api/v1/reports/{file.stem}").status_code == 404
    assert not list(home.glob("outbox/*"))


def test_an_mlx_module_is_measured_on_mlx(tmp_path):
    code = "from mlx import nn\nbuild = lambda: (nn.Linear(4, 3), ([[0.5, 1, 2, 3]], [2]))"
    (tmp_path / "net.py").write_text(code)
    model = ("--model", f"{tmp_path}/net.py:build", "--python", python_of("mlx"))
    [row] = printed(agent("run", *model, *ONCE, **hasty()))
    assert (row["status"], row["backend"], row["batch_size"]) == ("ok", "mlx", 1)


def test_a_slow_step_that_triples_is_slower(shared):
    model = ("--model", f"{shared}/cases/modules/slow_steps.py:build", "--batch-size", 2)
    for seconds in (2.1, 6.3):
        agent("run", *model, *ONCE, STEP=seconds)
    [pair] = printed(agent("compare", "--fail-if-slower", "--json", code=5))
    assert pair["verdict"] == "slower"
