"""Users' own Keras models."""

from pathlib import Path

import pytest

from tests.workloads.keras.running import inside, trials

pytestmark = [pytest.mark.worker, pytest.mark.xdist_group("keras-own")]
FILE = str(Path(__file__).with_name("own_models.py"))
FUNCTIONS = ["summed_loss", "fixed_batch", "dataset", "named_ends", "noisy"]
FUNCTIONS += ["wrong_targets", "double", "double_head", "half_head"]


@pytest.fixture(scope="module")
def told(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    (folder / "damaged.keras").write_text("not a zip file")
    jobs = {name: {"model": f"{FILE}:{name}"} for name in FUNCTIONS}
    jobs |= {name: {"model": f"{folder}/{name}.keras"} for name in ("saved", "damaged")}
    jobs["rmsprop"] = {"model": f"{FILE}:rmsprop", "fault": "halved_rmsprop"}
    jobs = {name: job | {"batch_size": 6} for name, job in jobs.items()}
    return inside("own_models", FILE, f"{folder}/saved.keras", jobs)


@pytest.mark.parametrize(
    ("name", "rows"), [("dataset", 6), ("named_ends", 6), ("saved", 6), ("summed_loss", 2)]
)
def test_it_is_checked_at_the_timed_size_if_its_loss_allows(told, name, rows):
    assert told[name]["status"] == "ok", told[name]
    assert told[name]["check"]["batch_size"] == rows


@pytest.mark.parametrize(("name", "reason"), [("noisy", "random"), ("fixed_batch", "batch of 2")])
def test_what_leaves_nothing_to_check_is_measured_and_said_to_be_unchecked(told, name, reason):
    assert (told[name]["status"], "check" in told[name]) == ("ok", False), told[name]
    assert reason in told[name]["note"]


@pytest.mark.parametrize(
    ("name", "precision"),
    [("double", "float64"), ("double_head", "float32"), ("half_head", "mixed_bfloat16")],
)
def test_a_models_precision_is_that_of_its_coarsest_layer(told, name, precision):
    assert (told[name]["status"], told[name]["settings"]["precision"]) == ("ok", precision)


def test_any_optimiser_is_compared_with_the_cpus(told):
    assert told["rmsprop"]["status"] == "incorrect"
    assert told["rmsprop"]["check"]["update_error"] > 0.4


@pytest.mark.parametrize(
    ("name", "cause"),
    [("wrong_targets", "Error"), ("damaged", "cannot be loaded")],
)
def test_a_mistake_is_named_in_plain_text(told, name, cause):
    assert cause in told[name]["detail"]
    assert "\x1b" not in told[name]["detail"]


def test_real_scripts_that_once_failed_are_measured(shared):
    files = sorted((shared / "cases" / "own-models").glob("*.py"))
    told = trials({file.stem: {"model": f"{file}:build", "batch_size": 6} for file in files})
    assert {name: each["status"] for name, each in told.items()} == dict.fromkeys(told, "ok")
    assert [name for name, each in told.items() if "check" not in each] == ["sampling_layer"]
    assert told["sets_precision"]["settings"]["precision"] == "mixed_float16"
