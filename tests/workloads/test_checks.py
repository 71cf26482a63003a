"""The check's own arithmetic, and the stopping rule for slow steps."""

import numpy as np
import pytest

from macbench_shared.contract.job import Budget
from macbench_workloads import checks, timing
from macbench_workloads.subject import Rule, Update


def error(rule, gradients, before, after):
    def row(value):
        return np.array([[value]], np.float32)

    return checks.update_error(Update(rule, row(before), list(map(row, gradients)), row(after)))


@pytest.mark.parametrize(
    ("rule", "move"),
    [
        (Rule(0.1, "sgd"), -0.3),
        (Rule(0.1, "sgd", momentum=0.5), -0.35),
        (Rule(0.1, "sgd", momentum=0.5, nesterov=True), -0.475),
        # The corrected moments of the second step are 5/3 and 3.
        (Rule(0.1, betas=(0.5, 0.5)), -0.1 - 0.1 * 5 / 3 / 3**0.5),
    ],
)
def test_two_steps_worked_by_hand_pass_and_a_tenth_more_does_not(rule, move):
    assert error(rule, [1, 2], 1, 1 + move) < 1e-6
    assert error(rule, [1, 2], 1, 1 + 1.1 * move) == pytest.approx(0.1, abs=1e-4)


def test_an_update_that_rounding_swallows_is_no_fault():
    assert error(Rule(1e-3, "sgd"), [1e-6], 1, 1) == 0


def test_one_wrong_tile_among_many_counts_in_full():
    truth = checks.sketch(np.arange(100.0), 8)
    tiles = np.stack([truth] * 63 + [truth / 2])
    assert checks.errors_in({"a_outputs": tiles}, {"a_outputs": truth}, "output") == [0.5]


@pytest.mark.parametrize(
    ("places", "change", "expected"),
    [([2], 3, 0), ([2, 5], 3, 0.53), ([16], -4, 0.71), ([2], np.nan, np.nan)],
    ids=["one element", "two elements", "the size", "not a number"],
)
def test_a_gradient_is_forgiven_one_finite_element_and_no_more(places, change, expected):
    truth = checks.sketch(np.ones(100), 16)
    seen = truth.copy()
    seen[places] += change
    [found] = checks.errors_in({"a_gradients": seen}, {"a_gradients": truth}, "gradient")
    assert found == pytest.approx(expected, abs=0.01, nan_ok=True)


@pytest.mark.parametrize(("seconds", "warmups"), [(10, 0), (1, 8)])
def test_a_slow_step_needs_no_warm_up_beyond_the_first(seconds, warmups):
    steps = []
    timed = timing.measure(steps.append, Budget(8, 3), clock=lambda: seconds * sum(steps))
    assert [phase for phase, *_ in timed] == ["warmup"] * warmups + ["sample"] * 3
