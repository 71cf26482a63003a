"""The agent, in an environment with one native back end's extra alone."""

import json

import pytest

from tests.pretend import lay_out
from tests.programs import call, hasty, printed
from tests.workloads.keras.running import python_of
from tests.workloads.native.inside import TINY

pytestmark = pytest.mark.worker
BRIEF = ("--repeat", 1, "--batch-size", 1, "--json")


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


@pytest.mark.parametrize(("backend", "format"), [("torch", "NF4"), ("mlx", "4-bit affine")])
def test_an_adapter_of_a_quantised_model_is_measured_with_its_recipe(tmp_path, backend, format):
    base, adapter = tmp_path / "base", tmp_path / "adapter"
    quantised = TINY | {"quantization": {"bits": 4, "group_size": 64}}
    settings = {"peft_type": "LORA", "base_model_name_or_path": str(base), "r": 16}
    lay_out(base, {"config.json": json.dumps(quantised)})
    lay_out(adapter, {"adapter_config.json": json.dumps(settings)})
    [row] = agent_of(
        backend, "run", "--model", adapter, "--sequence-length", 8, "--accumulate", 2, *BRIEF
    )
    assert (row["status"], row["training"], row["rank"]) == ("ok", "qlora", 16)
    assert (row["trained_parameters"], row["quantisation"]) == (32_768, format)
    assert row["tokens_per_second"] == pytest.approx(2 * 8 / row["step_seconds"])


def test_a_model_from_the_hub_is_measured():
    model = ("--model", "hf:distilbert/distilgpt2", "--sequence-length", 4)
    [row] = agent_of("torch", "run", *model, *BRIEF)
    assert (row["status"], row["tokens_per_second"] > 0) == ("ok", True)
