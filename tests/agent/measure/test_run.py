"""How many trials a case gets, and where a sweep ends."""

from types import SimpleNamespace

import pytest

from macbench_agent.measure.forecast import Forecast
from macbench_agent.measure.outcome import Outcome
from macbench_agent.measure.request import Sweep
from macbench_agent.measure.run import Run
from macbench_shared.analysis.summary import read_sweep
from macbench_shared.catalogue.case import Case
from macbench_shared.contract.machine import GIB
from macbench_shared.contract.report import Conditions
from tests.agent.measure.scripted import Scripted

CASE = Case(workload="vgg16", device="cpu", batch_size=8)


def run_of(trials):
    silent = SimpleNamespace(starting=lambda *_: None, finished=lambda _: None)
    return Run(trials, None, Forecast(), silent)


@pytest.mark.parametrize(
    ("speed", "trial_seconds", "repeat", "count"),
    [(80, 5, None, 8), (80, 25, None, 4), (80, 60, None, 3), (1, 60, None, 1), (1, 60, 2, 2)],
)
def test_a_case_gets_several_trials_unless_its_steps_are_slow(speed, trial_seconds, repeat, count):
    run = run_of(Scripted(lambda job: speed, facts={"duration_seconds": trial_seconds}))
    assert run.measure([CASE], repeat)
    assert len(run.results[CASE].trials) == count


@pytest.mark.parametrize(
    ("batch_size", "repeat", "more"), [(1, None, 2), (64, None, 0), (64, 3, 2)]
)
def test_the_first_forecast_expects_one_trial_of_slow_steps(batch_size, repeat, more):
    told = []
    watch = SimpleNamespace(starting=lambda _, ahead: told.append(ahead), finished=lambda _: None)
    run = Run(Scripted(lambda job: 80), None, Forecast(cooldown_seconds=60), watch)
    run.measure([CASE.model_copy(update={"batch_size": batch_size})], repeat)
    assert len(told[0]) == more


def test_the_cases_of_a_run_share_its_time_and_a_failed_one_takes_none():
    cases = [CASE.model_copy(update={"batch_size": size}) for size in (8, 16, 32, 64)]
    trials = Scripted(
        lambda job: Outcome("crashed") if job.batch_size == 64 else 80,
        facts={"duration_seconds": 7},
    )
    run = run_of(trials)
    assert run.measure(cases)
    assert [len(run.results[case].trials) for case in cases[:3]] == [5, 5, 5]


def test_a_case_is_checked_once_and_later_trials_keep_its_workaround():
    check = {"passed": True, "reference": "shipped", "workaround": "a remedy"}
    trials = Scripted(lambda job: 80, facts={"check": check})
    run_of(trials).measure([CASE], 3)
    assert [(job.check, job.workaround) for job in trials.jobs] == [
        (True, False),
        *[(False, True)] * 2,
    ]


def test_what_cannot_fit_is_answered_before_anything_is_measured():
    huge = CASE.model_copy(update={"batch_size": 2**20})
    trials = Scripted(lambda job: 80 if job.batch_size == 8 else Outcome("would_not_fit"))
    run_of(trials).measure([CASE, huge], 2)
    assert [job.batch_size for job in trials.jobs] == [2**20, 8, 8]


def test_stock_is_recorded_as_it_turned_out():
    case, trials = CASE.model_copy(update={"profile": "stock"}), Scripted(lambda job: 80)
    trials.defaults, run = {"onednn": True}, run_of(trials)
    run.measure([case], 2)
    assert (run.results[case].settings.onednn, [job.stock for job in trials.jobs]) == (
        True,
        [True, True],
    )


@pytest.mark.parametrize(
    ("curve", "expected", "ending"),
    [
        ({8: (50, 0), 16: (80, 0), 32: (70, 0)}, Sweep(16, 32), "out_of_memory"),
        ({8: (50, 0), 16: (80, 0), 32: (30, GIB // 2), 64: (20, 0)}, Sweep(16, 16), "swapping"),
        ({2: (10, 0)}, Sweep(2, 2), "ok"),
    ],
    ids=["fails", "swaps", "starts-too-high"],
)
def test_a_sweep_finds_the_fastest_and_the_largest_usable_batch(curve, expected, ending):
    def outcome(job):
        if job.batch_size not in curve:
            return Outcome("out_of_memory")
        speed, swap = curve[job.batch_size]
        facts = {"duration_seconds": 1.0, "conditions": Conditions(swap_growth_bytes=swap)}
        return Outcome("ok", facts=facts, samples=[(1, job.batch_size / speed)] * 3)

    run = run_of(Scripted(outcome))
    run.sweep(CASE, "batch_size", 1024)
    results = list(run.results.values())
    assert (read_sweep(results), results[-1].status) == (expected, ending)


def test_a_sweep_finds_the_longest_sequence_that_fits():
    def outcome(job):
        return 1e6 / job.sequence_length**1.5 if job.sequence_length < 3000 else Outcome("swapping")

    run = run_of(Scripted(outcome))
    run.sweep(CASE.model_copy(update={"sequence_length": 256}), "sequence_length", 2**20)
    assert read_sweep(run.results.values(), "sequence_length") == Sweep(256, 2048)
