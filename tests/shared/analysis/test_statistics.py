import math
import random
from itertools import chain, count, cycle, repeat
from statistics import median

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from macbench_shared.analysis.statistics import STUDENT_T, drift, estimate_median
from macbench_shared.analysis.verdict import judge
from macbench_shared.contract.job import MAX_SAMPLES, Budget
from tests.replay import replay


@given(st.lists(st.floats(1e-4, 1e3), min_size=9, max_size=100))
def test_the_interval_of_a_median_is_scipys(values):
    expected = stats.quantile_test(values, q=1, p=0.5).confidence_interval(0.95)
    found = estimate_median(values)
    assert (found.low, found.value, found.high) == (expected.low, median(values), expected.high)


@pytest.mark.parametrize("size", STUDENT_T)
def test_the_interval_of_a_few_values_is_students(size):
    values = [1.0, 1.1, 0.95, 1.02, 1.07, 0.9, 1.04, 0.99][:size]
    expected = np.exp(stats.ttest_1samp(np.log(values), 0).confidence_interval())
    found = estimate_median(values)
    assert [found.low, found.high] == pytest.approx(expected, rel=1e-4)


def test_a_steady_series_stops_early_with_samples_that_are_long_enough():
    warmup, samples = replay(repeat(0.01))
    assert len(samples) == 10
    assert all(seconds >= 0.25 for _, seconds in warmup + samples)


@pytest.mark.parametrize(
    "slow_start",
    [[0.2] * 25, [0.05 + 0.1 * 0.97**step for step in range(200)]],
    ids=["plateau", "decay"],
)
def test_a_slow_start_stays_out_of_the_samples(slow_start):
    _, samples = replay(chain(slow_start, repeat(0.05)))
    assert median(seconds / steps for steps, seconds in samples) == pytest.approx(0.05, rel=0.04)


def test_throttling_ends_with_the_budget_and_shows_as_drift():
    _, samples = replay(0.1 * 1.01**step for step in count())
    assert 20 <= sum(seconds for _, seconds in samples) < 22
    assert drift([seconds / steps for steps, seconds in samples]) > 0.5


def test_a_noisy_series_is_sampled_longer_and_says_that_it_is_uncertain():
    noise = random.Random(1)
    _, samples = replay(0.3 * noise.lognormvariate(0, 0.2) for _ in count())
    assert len(samples) > 30
    assert estimate_median([seconds / steps for steps, seconds in samples]).margin > 0.02


def test_very_slow_steps_still_get_three_samples():
    assert [len(part) for part in replay(repeat(60.0))] == [0, 3]


def test_a_sustained_run_fills_its_time_within_the_limit_on_samples():
    _, samples = replay(cycle([0.1, 0.11]), Budget(sampling_seconds=600, sustain=True))
    assert len(samples) <= MAX_SAMPLES
    assert 600 <= sum(seconds for _, seconds in samples) < 615


def simulate(ratio, trials=5, noise=0.02, runs=1000):
    chance = random.Random(7)

    def side(speed):
        return [speed * chance.lognormvariate(0, noise) for _ in range(trials)]

    return [judge(side(100), side(100 * ratio)) for _ in range(runs)]


def test_at_most_one_unchanged_case_in_a_hundred_is_called_changed():
    verdicts = [found.verdict for found in simulate(1)]
    assert verdicts.count("slower") + verdicts.count("faster") <= 10
    assert verdicts.count("unchanged") > 700


def test_nearly_every_ten_percent_slowdown_is_caught():
    assert [found.verdict for found in simulate(0.9)].count("slower") >= 950


def test_a_significant_change_under_five_percent_is_not_called_slower():
    assert {found.verdict for found in simulate(0.97, 20, 0.005, 20)} == {"unchanged"}


def test_one_trial_a_side_decides_only_what_no_noise_explains():
    found = judge([100], [80])
    assert (found.verdict, found.low, found.repeats_needed) == ("inconclusive", None, 3)
    assert judge([1 / 2.1], [1 / 6.3]).verdict == "slower"


def test_the_advised_repeats_usually_settle_the_case():
    spread = [math.exp(0.1 * z) for z in (-1, 0, 1)]
    unsure = judge([100 * s for s in spread], [85 * s for s in spread])
    assert unsure.verdict == "inconclusive"
    verdicts = [found.verdict for found in simulate(0.85, unsure.repeats_needed, 0.1, 200)]
    assert verdicts.count("slower") >= 150
