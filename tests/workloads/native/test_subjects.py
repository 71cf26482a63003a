"""Language models and users' modules, as transformers with PEFT and as mlx-lm train them."""

import json
import subprocess
from functools import cache
from pathlib import Path

import pytest

from macbench_shared.catalogue.language import Decoder, Finetune
from macbench_shared.catalogue.workloads import WORKLOADS
from tests.workloads.keras.running import python_of

pytestmark = [pytest.mark.worker, pytest.mark.xdist_group("native")]
both = pytest.mark.parametrize("backend", ["torch", "mlx"])
# transformers' own counts: all of a model, and its adapters.
COUNTS = {
    "smollm2-135m-lora": [134_515_008, 2_442_240],
    "qwen3-0.6b-lora": [596_049_920, 5_046_272],
    "qwen3-4b-lora": [4_022_468_096, 16_515_072],
    "llama-3.1-8b-lora": [8_030_261_248, 20_971_520],
    "gpt2-124m": [124_439_808, 1_179_648],
}


@cache
def _run(backend, what):
    script = Path(__file__).with_name(f"inside_{backend}.py")
    return subprocess.run([python_of(backend), script, what], capture_output=True, text=True)


def inside(backend, what="everything"):
    ended = _run(backend, what)
    assert ended.returncode == 0, ended.stderr[-3000:]
    return json.loads(ended.stdout.splitlines()[-1])


def counts(config):
    decoder = Decoder.from_config(config)
    return [decoder.parameters, decoder.adapter_parameters]


@both
def test_the_library_and_the_catalogue_count_the_published_parameters(backend):
    assert inside(backend)["counts"] == COUNTS
    assert {name: counts(WORKLOADS[name].config) for name in COUNTS} == COUNTS


def test_every_known_family_is_counted_as_transformers_counts_it():
    for config, counted in inside("torch")["families"]:
        assert counts(config) == counted, config["model_type"]


def test_the_arithmetic_is_counted_as_pytorch_counts_it():
    seen = inside("torch")["flops"]
    finetune = Finetune(Decoder.from_config(seen["config"]), True, 2, 24)
    # The first block's input needs no gradient, which the formula does not bother with.
    assert finetune.flops_per_token == pytest.approx(seen["a token"], rel=0.03)


@both
def test_one_shipped_reference_serves_each_back_end_shape_and_precision(backend):
    for name, check in inside(backend)["checks"].items():
        assert (check["passed"], check["reference"]) == (True, "shipped"), name
        assert check["gradient_error"] < (0.001 if name == "smollm2" else 0.2), name
        assert check["update_error"] < 0.001, name


def test_tuned_settings_are_read_back_from_the_model():
    checks = inside("torch")["checks"]
    seen = [checks[name]["settings"] for name in ("smollm2", "smollm2 tuned")]
    assert [(s["precision"], s["attention"], s["checkpointing"]) for s in seen] == [
        ("float32", "sdpa", False),
        ("bfloat16", "eager", True),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "what"),
    [("torch", "compiled"), ("mlx", "headline"), ("mlx", "mixed"), ("mlx", "module")],
)
def test_the_cases_that_take_long_pass_too(backend, what):
    check = inside(backend, what)
    assert check["passed"] and check["settings"]["compiled"]


@both
def test_a_lost_activation_a_wrong_long_product_and_a_lost_update_are_caught(backend):
    for name, check in inside(backend)["faults"].items():
        error = check["update_error" if name == "lost update" else "gradient_error"]
        assert not check["passed"] and error > 0.7, (name, check)


def test_real_weights_give_transformers_own_loss_and_then_learn():
    seen = inside("torch")["real weights"]
    assert seen["unused"] == 0 and seen["theirs"] < 4
    assert seen["ours"][0] == pytest.approx(seen["theirs"], rel=1e-5)
    assert seen["ours"] == sorted(set(seen["ours"]), reverse=True)


@both
@pytest.mark.parametrize(
    ("name", "precision"),
    [
        ("alone", "float32"),
        ("classifier", "float32"),
        ("two inputs", "float32"),
        ("own loss", "float32"),
        ("mixed", "mixed_bfloat16"),
        ("sixteen bits", "bfloat16"),
        ("frozen base", "bfloat16"),
    ],
)
def test_a_users_module_is_checked_and_trained(backend, name, precision):
    seen = inside(backend)["modules"][name]
    assert seen.get("passed"), seen
    assert (seen["batch_size"], seen["settings"]["precision"]) == (5, precision)
    assert seen["losses"][-1] < max(seen["losses"][:-1])


@pytest.mark.parametrize(
    ("name", "precision"), [("double", "float64"), ("own autocast", "mixed_bfloat16")]
)
def test_a_precision_that_a_module_sets_itself_is_recorded(name, precision):
    seen = inside("torch")["modules"][name]
    assert (seen["passed"], seen["settings"]["precision"]) == (True, precision)


@both
@pytest.mark.parametrize(
    ("name", "outcome", "words"),
    [
        ("random", "Uncheckable", "random numbers"),
        ("summed loss", "Uncheckable", "size of the batch"),
        ("no data", "UsersMistake", "model, (inputs, targets)"),
        ("no weights", "UsersMistake", "no weights"),
    ],
)
def test_a_module_that_cannot_be_checked_or_fed_says_so(backend, name, outcome, words):
    assert words in inside(backend)["modules"][name][outcome]


@both
def test_a_folders_model_trains_and_its_code_never_runs(backend):
    seen = inside(backend)["folders"]
    assert not any(each["ran"] for each in seen.values())
    assert seen["plain"]["passed"] and seen["optional code"]["passed"]
    assert seen["plain"]["losses"] == seen["optional code"]["losses"]
    assert "never runs a repository's code" in seen["needed code"]["UsersMistake"]
    assert "quantised" in seen["quantised"]["UsersMistake"]


def test_a_users_model_that_is_far_too_large_is_not_built():
    status, detail = inside("torch")["too large"]
    assert (status, "weights alone need 6105" in detail) == ("would_not_fit", True), detail
