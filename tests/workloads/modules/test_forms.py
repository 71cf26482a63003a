"""A user's own PyTorch or MLX module, in each form that the docs allow, and in some they do not."""

import json
import subprocess
from functools import cache
from pathlib import Path

import pytest

from tests.workloads.keras.running import python_of

pytestmark = [pytest.mark.worker, pytest.mark.xdist_group("modules")]
both = pytest.mark.parametrize("backend", ["torch", "mlx"])
HERE = Path(__file__).parent
PRECISIONS = {
    **dict.fromkeys(["alone", "classifier", "two_inputs", "own_loss", "given_loss"], "float32"),
    **dict.fromkeys(["two_losses", "extra_loss"], "float32"),
    **{"mixed": "mixed_bfloat16", "sixteen_bits": "bfloat16", "frozen_base": "bfloat16"},
}
TORCH_PRECISIONS = {"double": "float64", "own_autocast": "mixed_bfloat16"}
UNCHECKED = {"random": "random", "random_own_loss": "random", "summed_loss": "size of the batch"}
UNCHECKED["unseeded"] = "Seed its random numbers"
MISTAKES = {
    "ungraded_head": "never be trained",
    "void_label": "label 255",
    "odd_target": "No usual loss fits",
    "no_targets": "no targets",
    "time_first_alone": "first axis",
    "no_data": "model, (inputs, targets)",
    "no_weights": "no weights",
}
TIME_FIRST = ["time_first", "time_first_own_loss"]


def run_all(backend, jobs):
    command = [python_of(backend), "-P", HERE / "inside.py", backend, json.dumps(jobs)]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr[-3000:]
    return json.loads(ended.stdout.splitlines()[-1])


@cache
def told(backend):
    file = HERE / f"{backend}_models.py"
    names = [*PRECISIONS, *UNCHECKED, *MISTAKES, *TIME_FIRST]
    names += [*TORCH_PRECISIONS, "from_a_loader"] if backend == "torch" else []
    jobs = {name: {"model": f"{file}:{name}", "batch_size": 5} for name in names}
    # Compiling for MLX's CPU takes seconds, so only one module gets it.
    for name in set(names) - {"two_inputs"}:
        jobs[name]["compiled"] = False
    jobs["mixed"] = jobs["classifier"] | {"precision": "mixed_bfloat16"}
    jobs["as given"] = {"model": f"{file}:classifier", "compiled": False}
    jobs["mixes_its_rows"] = {"model": f"{file}:mixes_its_rows", "compiled": False}
    return run_all(backend, jobs)


@both
@pytest.mark.parametrize(("name", "precision"), PRECISIONS.items())
def test_a_module_is_checked_and_its_loss_falls(backend, name, precision):
    seen = told(backend)[name]
    assert seen.get("passed"), seen
    assert (seen["shapes"][0][0], seen["precision"]) == (5, precision)
    assert seen["losses"][-1] < 0.995 * seen["losses"][0]


@pytest.mark.parametrize(("name", "precision"), TORCH_PRECISIONS.items())
def test_a_precision_that_a_module_sets_itself_is_recorded(name, precision):
    assert told("torch")[name]["passed"]
    assert told("torch")[name]["precision"] == precision


@both
def test_without_a_batch_size_the_examples_are_trained_as_given(backend):
    assert told(backend)["as given"]["shapes"] == [[7, 4]]


def test_a_loaders_first_batch_is_the_examples():
    assert told("torch")["from_a_loader"]["examples"] == 3


@pytest.mark.parametrize("name", ["two_losses", "extra_loss"])
def test_every_loss_that_a_model_returns_is_trained_on(name):
    assert told("torch")[name]["untrained"] == 0


@both
@pytest.mark.parametrize("name", TIME_FIRST)
def test_time_is_never_taken_for_the_batch(backend, name):
    seen = told(backend)[name]
    assert (seen["batching"], seen["examples"], seen["shapes"]) == ("second_axis", 3, [[7, 5, 4]])
    assert seen["passed"]


@both
def test_examples_that_depend_on_each_other_stay_whole(backend):
    seen = told(backend)["mixes_its_rows"]
    assert (seen["batching"], seen["examples"], seen["shapes"]) == (None, 1, [[3, 4]])
    assert seen["passed"]


@both
@pytest.mark.parametrize(("name", "reason"), UNCHECKED.items())
def test_what_cannot_be_checked_is_still_trained_at_any_size(backend, name, reason):
    seen = told(backend)[name]
    assert reason in seen["unchecked"]
    assert seen["shapes"] == [[5, 4]]


@both
@pytest.mark.parametrize(("name", "words"), MISTAKES.items())
def test_what_would_be_a_guess_is_refused_with_its_cause(backend, name, words):
    assert words in told(backend)[name]["mistake"]


def test_the_shapes_of_widely_copied_models(shared):
    folder = shared / "cases" / "modules"
    resized = {
        "two_losses.py:build": [[2, 16]],
        "time_first.py:plain": [[35, 2]],
        "dict_argument.py:with_number": [[2, 8], [2, 4]],
        "dict_argument.py:with_names": [[2, 8], [2, 4]],
        "loss_dict.py:build": [[3, 16, 16], [3, 16, 16], [1, 4], [1], [1, 4], [1]],
        "labels_in_batch.py:build": [[2, 12], [2]],
        "loss_second.py:as_arguments": [[2, 16], [2, 16]],
        "flat_logits.py:build": [[2, 12]],
        "void_label.py:column_labels": [[2, 8]],
        "void_label.py:batch_norm": [[2, 8]],
        "seg/net.py:build": [[2, 3, 8, 8]],
        "import_comma.py:build": [[2, 64]],
        "wrapper.py:build": [[2, 3, 224, 224]],
    }
    as_given = {
        "time_first.py:with_state": [[35, 20], [1, 20, 16], [1, 20, 16]],
        "dict_argument.py:graph": [[10, 8], [10, 10]],
    }
    refused = [
        "void_label.py:mask_255",
        "void_label.py:padding_minus_one",
        "loss_second.py:as_pair",
    ]
    jobs = {name: {"model": f"{folder}/{name}", "batch_size": 2} for name in [*resized, *refused]}
    seen = run_all("torch", jobs | {name: {"model": f"{folder}/{name}"} for name in as_given})
    for name, shapes in (resized | as_given).items():
        assert seen[name].get("passed"), (name, seen[name])
        assert (seen[name]["shapes"], seen[name]["untrained"]) == (shapes, 0), name
    assert seen["loss_dict.py:build"]["batching"] == "lists"
    assert seen["dict_argument.py:graph"]["batching"] is None
    for name in refused:
        assert "loss(outputs, targets)" in seen[name]["mistake"]
