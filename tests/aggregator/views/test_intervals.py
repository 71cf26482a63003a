"""Compare's interval, by simulation: machines of two kinds, whose true ratio is 1."""

import numpy as np
import pytest

from macbench_aggregator.ranking.medians import Figures
from macbench_aggregator.views.intervals import half_width

RUNS = 2000
# Logarithms of speeds, each with a median of 0.
POPULATIONS = {
    "3%": lambda chance, size: chance.normal(0, 0.03, size),
    "8%": lambda chance, size: chance.normal(0, 0.08, size),
    "heavy tails": lambda chance, size: 0.04 * chance.standard_t(3, size),
    # One machine in ten is 30% slower. The shift puts the median back at 0.
    "some throttled": lambda chance, size: (
        chance.normal(0.0056, 0.04, size) + np.log(0.7) * (chance.random(size) < 0.1)
    ),
}


def kinds(logs):
    count = logs.shape[1]
    quartiles = np.quantile(np.exp(logs), [0.25, 0.5, 0.75], axis=1).T
    spreads = logs.std(axis=1, ddof=1) if count > 1 else [None] * len(logs)
    return [
        Figures(None, [], {8: count}, None, *three, count, spread)
        for three, spread in zip(quartiles, spreads, strict=True)
    ]


def simulate(population, counts):
    """The share of intervals that hold the truth, and their usual half_width over the ideal one."""
    chance = np.random.default_rng(0)
    pairs = list(zip(*(kinds(population(chance, (RUNS, count))) for count in counts), strict=True))
    errors = np.abs([np.log(first.median / second.median) for first, second in pairs])
    reaches = np.array([half_width(*pair) for pair in pairs])
    return (errors <= reaches).mean(), np.median(reaches) / np.quantile(errors, 0.95)


@pytest.mark.parametrize("counts", [(2, 2), (3, 3), (3, 10), (4, 5), (2, 8), (15, 15)], ids=str)
@pytest.mark.parametrize("name", POPULATIONS)
def test_the_interval_holds_the_true_ratio(name, counts):
    assert simulate(POPULATIONS[name], counts)[0] >= 0.93


@pytest.mark.parametrize("counts", [(3, 3), (4, 5), (15, 15)], ids=str)
def test_it_is_not_much_wider_than_it_must_be(counts):
    assert simulate(POPULATIONS["8%"], counts)[1] < 1.6


def test_machines_that_happen_to_agree_do_not_make_it_vanish():
    (alike,) = kinds(np.zeros((1, 3)))
    assert half_width(alike, alike) > 0.03
