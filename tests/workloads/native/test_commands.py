"""The agent, in an environment with one native back end's extra alone."""

import json

import pytest

from tests.programs import call, hasty, printed
from tests.workloads.keras.running import python_of
from tests.workloads.native.inside import TINY

pytestmark = pytest.mark.worker
BRIEF = ("--repeat", 1, "--batch-size", 1, "--json")
MODULES = {
    "torch": "import torch\nbuild = lambda: torch.nn.Linear(4, 3)",
    "mlx": "from mlx import nn\n"
    "build = lambda: (nn.Sequential(nn.Linear(4, 3), nn.Dropout()), ([[0.5, 1, 2, 3]], [2]))",
}


def agent_of(backend, *arguments):
    return printed(call(python_of(backend).with_name("macbench-agent"), *arguments, **hasty()))


@pytest.mark.parametrize(("backend", "length"), [("torch", 16), ("mlx", 2)])
def test_a_language_workload_reaches_the_leaderboard(server, backend, length):
    workload = ("--workload", "smollm2-135m-lora", "--sequence-length", length)
    [row] = agent_of(backend, "submit", *workload, "--server", server.url, *BRIEF)
    assert (row["status"], row["backend"]) == ("ok", backend)
    assert row["tokens_per_second"] == pytest.approx(length * row["samples_per_second"])
    [standing] = server.get("leaderboard", workload="smollm2-135m-lora", framework="all")
    assert (standing["backend"], standing["sequence_length"]) == (backend, length)
    # A busy machine's result is shown, but does not count.
    if standing["status"] != "not_counted":
        assert standing["tokens_per_second"] == pytest.approx(row["tokens_per_second"])


@pytest.mark.parametrize("backend", MODULES)
def test_a_module_from_a_file_is_measured(tmp_path, backend):
    (tmp_path / "net.py").write_text(MODULES[backend])
    [row] = agent_of(backend, "run", "--model", f"{tmp_path}/net.py:build", *BRIEF)
    assert (row["status"], row["backend"]) == ("ok", backend)


def test_a_model_from_a_folder_is_measured(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(TINY), encoding="utf-8-sig")
    [row] = agent_of("mlx", "run", "--model", tmp_path, "--sequence-length", 8, *BRIEF)
    assert (row["status"], row["tokens_per_second"] > 0) == ("ok", True)


def test_a_model_from_the_hub_is_measured():
    model = ("--model", "hf:distilbert/distilgpt2", "--sequence-length", 4)
    [row] = agent_of("torch", "run", *model, *BRIEF)
    assert (row["status"], row["tokens_per_second"] > 0) == ("ok", True)
