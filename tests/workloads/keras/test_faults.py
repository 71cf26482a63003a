"""Planted faults, and the settings and losses that a trial reports, on TensorFlow's CPU kernels."""

import pytest

from tests.workloads.keras.running import trials

pytestmark = [pytest.mark.worker, pytest.mark.xdist_group("keras-faults")]
SMALL = {"workload": "cifar10-tutorial", "batch_size": 16}
FAULTS = {
    "wrong_last_row": (SMALL, "output_error", 0.5),
    "no_gradient_from_late_rows": (SMALL, "gradient_error", 0.5),
    "long_steps_of_large_weights": (SMALL, "update_error", 0.1),
    "adam_wrong_after_its_first_step": ({}, "update_error", 0.66),
    "frozen_dropout": ({}, "dropout_varies", False),
}
FUSED = {"settings": {"fused_optimizer": True}}


@pytest.fixture(scope="module")
def told():
    # With the workaround on from the start, a failed check is not made twice.
    faulty = {name: job | {"fault": name, "workaround": True} for name, (job, *_) in FAULTS.items()}
    return trials(
        {
            "healthy": SMALL | {"timed": True, "batch_size": 5},
            "later": SMALL | {"check": False},
            "diverging": SMALL | {"timed": True, "custom": {"learning_rate": 1e30}, "check": False},
            "fused adam": FUSED,
            "fused sgd": SMALL | FUSED,
        }
        | faulty
    )


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_incorrect(told, fault):
    _, field, size = FAULTS[fault]
    assert told[fault]["status"] == "incorrect"
    assert told[fault]["check"][field] == pytest.approx(size, rel=0.3)


def test_an_odd_batch_is_checked_with_one_row_fewer(told):
    assert (told["healthy"]["status"], told["healthy"]["check"]["batch_size"]) == ("ok", 4)


def test_the_losses_are_those_of_single_steps(told):
    losses = told["healthy"]["losses"]
    # Five rows are soon learnt by heart. A running mean would keep the first steps' share.
    assert losses[-1] < losses[0] / 30


def test_a_later_trial_skips_the_check(told):
    assert (told["later"]["status"], "check" in told["later"]) == ("ok", False)


def test_a_loss_that_is_not_finite_is_a_result(told):
    assert told["diverging"]["status"] == "non_finite"


@pytest.mark.parametrize("name", ["fused adam", "fused sgd"])
def test_fused_optimisers_follow_the_stock_rule(told, name):
    assert told[name]["settings"]["fused_optimizer"]
    assert told[name]["check"]["update_error"] < 1e-3


def test_stock_leaves_onednn_alone_and_reports_it():
    job = SMALL | {"profile": "stock", "check": False}
    settings = trials({"stock": job}, {"TF_ENABLE_ONEDNN_OPTS": "1"})["stock"]["settings"]
    assert (settings["onednn"], settings["tf32"], settings["xla"]) == (True, False, False)
