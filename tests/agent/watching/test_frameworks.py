"""The right counts of steps, samples and tokens, in real loops of each framework."""

import subprocess
from functools import cache

import pytest

from tests.agent.watching.running import SCRIPTS, problems, rows_of_each_loop
from tests.programs import agent, printed
from tests.workloads.keras.running import python_of

pytestmark = [pytest.mark.worker, pytest.mark.xdist_group("watch-frameworks")]
# The samples in each step of each loop.
TORCH_LOOPS = {
    **dict.fromkeys(["healthy", "slow_loader", "slow_generator", "cached_loader"], 8),
    **dict.fromkeys(["evaluating", "pausing", "teacher", "two_views", "gan", "pickled"], 8),
    **dict.fromkeys(["forward_by_name", "checkpointed", "compiled", "autocast"], 8),
    "left_in_evaluation_mode": 8,
    **{"accumulating": 24, "no_loader": 16, "time_first": 20, "padded": 2, "no_module": None},
}


@cache
def torch_rows():
    return rows_of_each_loop(python_of("torch"), "torch_loops.py", list(TORCH_LOOPS))


@pytest.mark.parametrize(("loop", "samples"), TORCH_LOOPS.items())
def test_a_pytorch_step_is_one_update_with_all_its_samples(loop, samples):
    row = torch_rows()[loop]
    assert (row["status"], row["steps_taken"], row["samples_per_step"]) == ("ok", 12, samples)


def test_accumulation_is_told_from_the_batch():
    row = torch_rows()["accumulating"]
    assert (row["batch_size"], row["accumulate"], row["epoch_steps"]) == (8, 3, 12)
    assert row["samples_per_second"] == pytest.approx(24 / row["step_seconds"])
    assert row["input_shapes"] == ((8, 4),)


@pytest.mark.parametrize(("loop", "word"), [("slow_loader", "num_workers"), ("slow_generator", "")])
def test_slow_data_is_named(loop, word):
    row = torch_rows()[loop]
    assert row["data_wait_share"] > 0.5
    assert problems(row) == ["slow_data"]
    assert word in row["advice"][0]["fix"]


@pytest.mark.parametrize("loop", ["healthy", "no_loader", "evaluating", "pausing", "teacher"])
def test_a_healthy_loop_gets_no_advice(loop):
    assert torch_rows()[loop]["advice"] == []


@pytest.mark.parametrize("loop", ["evaluating", "pausing"])
def test_a_pause_is_outside_the_steps(loop):
    row = torch_rows()[loop]
    assert row["outside_share"] > 0.5
    assert row["data_wait_share"] + row["compute_share"] + row["outside_share"] == pytest.approx(1)


def test_a_teacher_that_runs_in_every_step_is_part_of_it():
    assert torch_rows()["teacher"]["step_seconds"] >= 0.01


def test_padding_is_left_out_of_the_tokens_and_named():
    row = torch_rows()["padded"]
    assert (row["tokens_per_step"], row["padding_share"]) == (6, 10 / 16)
    assert "padding" in problems(row)
    assert torch_rows()["time_first"]["tokens_per_step"] == 700


def test_autocast_is_recorded_for_the_loop_that_uses_it():
    precisions = {name: row["settings"]["precision"] for name, row in torch_rows().items()}
    assert precisions.pop("autocast") == "mixed_bfloat16"
    assert set(precisions.values()) == {"float32"}


@pytest.mark.parametrize("flags", [["--no-estimate"], []])
def test_trl_counts_a_step_over_its_accumulated_batches(tmp_path, flags):
    script = (python_of("torch"), SCRIPTS / "trl_sft.py", tmp_path)
    ended = agent("watch", "--whole", "--json", *flags, "--", *script)
    [row] = printed(ended)
    assert "FutureWarning" not in ended.stderr
    if not flags:
        assert row["estimated_tokens_per_second"] > 0
        assert row["padded_tokens_per_second"] == pytest.approx(60 / row["step_seconds"])
    assert (row["loop"], row["batch_size"], row["accumulate"]) == ("trainer", 2, 3)
    assert (row["samples_per_step"], row["tokens_per_step"]) == (6, 42)
    assert row["padding_share"] == pytest.approx(0.3)
    assert (row["planned_steps"], row["steps_taken"]) == (12, 12)
    assert row["trained_parameters"] == 2 * 2 * 2 * 4 * 32
    assert row["outside_share"] > 0


def test_mlx_lm_counts_a_step_over_its_accumulated_batches(tmp_path):
    python = python_of("mlx")
    subprocess.run([python, SCRIPTS / "mlx_model.py", tmp_path], check=True)
    places = ("--model", tmp_path, "--data", tmp_path, "--adapter-path", tmp_path / "out")
    sizes = ("--batch-size", 2, "--grad-accumulation-steps", 3, "--iters", 30, "--num-layers", 2)
    command = (python, "-m", "mlx_lm", "lora", "--train", *places, *sizes, "--steps-per-eval", 9)
    [row] = printed(
        agent("watch", "--whole", "--no-estimate", "--json", "--", *command, MLX_DISABLE_COMPILE=1)
    )
    assert (row["loop"], row["backend"], row["accumulate"]) == ("mlx-lm", "mlx", 3)
    assert (row["samples_per_step"], row["tokens_per_step"]) == (6, 60)
    assert (row["planned_steps"], row["steps_taken"]) == (10, 10)
    assert row["outside_share"] > 0
    assert (tmp_path / "out" / "adapters.safetensors").exists()


@pytest.mark.parametrize(
    "backend",
    [
        "tensorflow",
        "jax",
        "torch",
        "mlx",
    ],
)
def test_keras_counts_a_step_over_its_accumulated_batches(backend, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", backend)
    names = ["accumulating", "slow_data", "several_steps_a_call"]
    plain, starved, several = rows_of_each_loop(python_of(backend), "keras_fits.py", names).values()
    assert (plain["backend"], plain["batch_size"], plain["accumulate"]) == (backend, 4, 3)
    assert (plain["samples_per_step"], plain["tokens_per_step"]) == (12, 36)
    assert (plain["planned_steps"], plain["steps_taken"]) == (12, 12)
    assert plain["outside_share"] > 0
    assert (starved["samples_per_step"], problems(starved)) == (8, ["slow_data"])
    assert (several["samples_per_step"], several["steps_taken"]) == (8, 48)
    assert several["data_wait_share"] is None
