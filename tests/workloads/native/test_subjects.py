"""Language models, as transformers with PEFT and as mlx-lm train them."""

import json
import subprocess
from functools import cache
from pathlib import Path

import pytest

from macbench_shared.catalogue.case import Parameters
from macbench_shared.catalogue.workloads import LANGUAGE
from tests.workloads.keras.running import python_of
from tests.workloads.native.inside import RECIPES

pytestmark = pytest.mark.worker
torch_only = pytest.mark.xdist_group("torch")
both = pytest.mark.parametrize(
    "backend",
    [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in ("torch", "mlx")],
)


@cache
def _run(backend, *arguments):
    script = Path(__file__).with_name(f"inside_{backend}.py")
    return subprocess.run([python_of(backend), script, *arguments], capture_output=True, text=True)


def inside(backend, what="everything", *arguments):
    ended = _run(backend, what, *arguments)
    assert ended.returncode == 0, ended.stderr[-3000:]
    return json.loads(ended.stdout.splitlines()[-1])


@both
def test_the_catalogue_counts_parameters_as_the_library_does(backend):
    lora = Parameters(training="lora")
    assert inside(backend)["counts"] == {
        name: [spec.parameters, spec.finetune(lora).trained_parameters]
        for name, spec in LANGUAGE.items()
    }


@torch_only
def test_a_steps_arithmetic_is_counted_as_pytorch_counts_it():
    counted, expected = inside("torch")["flops"]
    # The first block's input needs no gradient, which the formula does not bother with.
    assert counted == pytest.approx(expected, rel=0.03)


@both
def test_one_shipped_reference_serves_each_back_end_shape_and_precision(backend):
    for name, check in inside(backend)["checks"].items():
        assert (check["passed"], check["reference"]) == (True, "shipped"), name
        assert check["gradient_error"] < (0.001 if name == "smollm2" else 0.2), name
        assert check["update_error"] < 0.001, name


@torch_only
def test_tuned_settings_are_read_back_from_the_model():
    checks, names = (
        inside("torch")["checks"],
        ("precision", "attention", "checkpointing", "chunked_loss"),
    )
    plain, tuned = (
        [checks[case]["settings"][name] for name in names] for case in ("smollm2", "smollm2 tuned")
    )
    assert plain == ["float32", "sdpa", False, False]
    assert tuned == ["bfloat16", "eager", True, True]


@pytest.mark.parametrize(
    ("backend", "what"),
    [
        ("torch", "compiled"),
        pytest.param("mlx", "headline", marks=pytest.mark.slow),
        ("mlx", "mixed"),
    ],
)
def test_a_compiled_step_passes_the_check(backend, what):
    check = inside(backend, what)
    assert check["passed"]
    assert check["settings"]["compiled"]


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["torch", "mlx"])
@pytest.mark.parametrize("name", ["qwen3-4b-qlora", "llama-3.1-8b-qlora"])
def test_each_4_bit_format_has_its_shipped_reference(backend, name):
    check = inside(backend, "shipped", name)
    assert (check["passed"], check["reference"]) == (True, "shipped"), check


@both
def test_every_planted_fault_is_caught(backend):
    for name, check in inside(backend)["faults"].items():
        error = check["update_error" if name == "lost update" else "gradient_error"]
        assert not check["passed"], name
        assert error > 0.7, (name, check)


@both
@pytest.mark.parametrize("recipe", [*RECIPES, "gpt2 qlora", "experts"])
def test_each_recipe_passes_its_check_and_learns(backend, recipe):
    seen = inside(backend)["recipes"][recipe]
    assert seen.get("passed"), seen
    assert seen["losses"][-1] < seen["losses"][0]


@both
def test_rank_and_targets_choose_the_weights_that_are_trained(backend):
    seen = inside(backend)["recipes"]
    # An adapter has rank × (inputs + outputs) weights, and the model has two blocks.
    query, key, feed_forward = 64 + 64, 64 + 32, 64 + 128
    attention = 2 * query + 2 * key
    assert {
        name: seen[name]["trained"] for name in ("lora", "rank", "attention", "names", "qlora")
    } == {
        "lora": 2 * 8 * (attention + 3 * feed_forward),
        "rank": 2 * 16 * (attention + 3 * feed_forward),
        "attention": 2 * 8 * attention,
        "names": 2 * 4 * (query + feed_forward),
        "qlora": 2 * 8 * (attention + 3 * feed_forward),
    }
    refusal = seen["no such layer"]["UsersMistake"]
    assert "no query layers" in refusal
    assert "k_proj" in refusal


@both
def test_our_steps_end_where_the_librarys_own_trainer_ends(backend):
    for name, seen in inside(backend)["trainer"].items():
        assert seen["apart"] < 0.01, (name, seen)
        assert seen["moments"][0] == pytest.approx(seen["moments"][1], rel=0.01), name
        assert min(seen.get("norms", [2])) > 1, "clipping had nothing to do"


@both
def test_a_qlora_reference_is_made_of_the_dequantised_weights(backend):
    layers, largest_change = inside(backend)["dequantised"]
    # MLX quantises the embedding too.
    assert layers == {"torch": 14, "mlx": 15}[backend]
    assert largest_change < 0.002


@both
def test_the_printed_settings_give_a_real_trainer_what_was_measured(backend):
    measured, given = inside(backend)["pasted"]
    assert measured == given


@torch_only
def test_a_winner_with_whole_logits_is_printed_for_a_plain_trainer():
    assert inside("torch")["pasted into a trainer"] == ["TrainingArguments", 2, [True, True]]


@torch_only
def test_real_weights_give_transformers_own_loss_and_then_learn():
    seen = inside("torch")["real weights"]
    assert seen["unused"] == 0 and seen["theirs"] < 4
    assert seen["ours"][0] == pytest.approx(seen["theirs"], rel=1e-5)
    assert seen["ours"] == sorted(set(seen["ours"]), reverse=True)


@both
def test_a_repositorys_code_never_runs(backend):
    seen = inside(backend)["foreign code"]
    assert not seen["ran"]
    assert seen["plain"]["passed"]
    assert seen["plain"]["losses"] == seen["optional"]["losses"]
    assert "never runs a repository's code" in seen["needed"]["UsersMistake"]


@torch_only
def test_a_users_model_that_is_far_too_large_is_not_built():
    assert "weights alone need 6105" in inside("torch")["too large"]["TrialFailed"]


@pytest.mark.parametrize(("backend", "names"), [("torch", "tiny-*"), ("mlx", "tiny-qwen3-5")])
def test_experts_recurrent_layers_and_multimodal_models_train(shared, backend, names):
    folders = sorted((shared / "cases" / "configs").glob(names))
    seen = inside(backend, "folders", *folders)
    assert {name: each.get("passed") or each for name, each in seen.items()} == {
        folder.name: True for folder in folders
    }
