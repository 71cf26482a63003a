"""How many trials a case gets, which cases are added or refused, and where a sweep ends."""

from dataclasses import replace

import pytest

from macbench_agent.measure.listener import Listener
from macbench_agent.measure.request import Request, Sweep
from macbench_agent.measure.run import Run
from macbench_shared.analysis.summary import SweepSummary, read_sweep
from macbench_shared.catalogue.case import Case
from macbench_shared.catalogue.workloads import WORKLOADS
from macbench_shared.contract.machine import GIB
from tests.agent.measure.scripted import APPLE, CARD, PASSED, Scripted, measured

CASE = Case(workload="vgg16", device="cpu", batch_size=8)


def language_case(name, gpu=CARD, backend="torch"):
    usual = vars(WORKLOADS[name].usual(gpu.target))
    version = WORKLOADS[name].version
    on_gpu = {"device": "gpu", "gpu_index": 0, "backend": backend}
    return Case(workload=name, workload_version=version, **usual, **on_gpu)


def run_of(trials, **asked):
    return Run(trials, Request(**asked))


@pytest.mark.parametrize(
    ("speed", "trial_seconds", "repeat", "count"),
    [(80, 5, None, 8), (80, 25, None, 4), (80, 60, None, 3), (1, 60, None, 1), (1, 60, 2, 2)],
)
def test_a_case_gets_several_trials_unless_its_steps_are_slow(speed, trial_seconds, repeat, count):
    run = run_of(Scripted(lambda job: measured(job, speed, trial_seconds)))
    assert run.measure([CASE], repeat)
    assert len(run.results[CASE].trials) == count


def test_the_first_forecast_expects_one_trial_of_slow_steps():
    def first_forecast(case, repeat):
        class Forecasts(Listener, list):
            def trial_started(self, case, seconds_left):
                self.append(seconds_left)

        told = Forecasts()
        run_of(Scripted(lambda job: 80, listener=told)).measure([case], repeat)
        return told[0]

    slow = replace(CASE, batch_size=64)
    assert first_forecast(slow, None) == first_forecast(slow, 1)
    assert first_forecast(slow, 3) == pytest.approx(3 * first_forecast(slow, 1))
    assert first_forecast(replace(CASE, workload="own-net"), 1) is None


def test_the_cases_of_a_run_share_its_time_and_a_failed_one_takes_none():
    cases = [replace(CASE, batch_size=size) for size in (8, 16, 32, 64)]
    run = run_of(Scripted(lambda job: "crashed" if job.batch_size == 64 else measured(job, 80, 7)))
    assert run.measure(cases)
    assert [len(run.results[case].trials) for case in cases[:3]] == [5, 5, 5]


def test_a_case_is_checked_once_and_later_trials_keep_its_workaround():
    trials = Scripted(lambda job: measured(job, 80, check=replace(PASSED, workaround="a remedy")))
    run_of(trials).measure([CASE], 3)
    assert [job.check for job in trials.jobs] == [True, False, False]
    assert [job.workaround for job in trials.jobs] == [False, True, True]


def test_what_clearly_cannot_fit_is_answered_first_and_never_started():
    huge, trials = replace(CASE, batch_size=2**20), Scripted(lambda job: 80)
    run = run_of(trials)
    run.measure([CASE, huge], 2)
    assert [result.status for result in run.results.values()] == ["would_not_fit", "ok"]
    assert [job.batch_size for job in trials.jobs] == [8, 8]


@pytest.mark.parametrize(("share", "status"), [(0.9, "ok"), (0.7, "would_not_fit")])
def test_a_near_miss_is_started(share, status):
    case, roomy = language_case("qwen3-4b-lora"), Scripted(lambda job: 1)
    needed, _ = roomy.memory(roomy.job(case))
    gpu = CARD.model_copy(update={"memory_bytes": int(share * needed)})
    run = run_of(Scripted(lambda job: 1, gpu=gpu))
    run.measure([case], 1)
    assert run.results[case].status == status


def test_a_macs_room_is_the_working_set_that_metal_states():
    gpu = APPLE.model_copy(update={"working_set_bytes": 5 * GIB})
    trials = Scripted(lambda job: 1, gpu=gpu)
    assert trials.memory(trials.job(language_case("qwen3-4b-lora", gpu)))[1] == 5 * GIB


@pytest.mark.parametrize(
    ("seconds_a_sample", "gigabytes", "asked", "batch_sizes"),
    [
        (0.1, 400, {}, [1, 4, 16]),
        (0.1, 12, {}, [1, 2]),
        (0.1, 7, {}, [1]),
        (2, 400, {}, [1]),
        (0.1, 400, {"batch_sizes": [1]}, [1]),
    ],
    ids=["fast", "little memory", "no memory", "slow", "batch chosen"],
)
def test_a_fast_gpu_also_gets_larger_batches(seconds_a_sample, gigabytes, asked, batch_sizes):
    gpu = CARD.model_copy(update={"memory_bytes": gigabytes * GIB})
    run = run_of(Scripted(lambda job: 1 / seconds_a_sample, gpu=gpu), **asked)
    assert run.measure([language_case("qwen3-0.6b-lora")], 2)
    assert [case.batch_size for case in run.results] == batch_sizes
    assert {len(result.trials) for result in run.results.values()} == {2}


def test_stock_is_recorded_as_it_turned_out():
    case, trials = replace(CASE, profile="stock"), Scripted(lambda job: 80, defaults={"xla": True})
    run = run_of(trials)
    run.measure([case], 2)
    assert run.results[case].settings.xla
    assert [job.stock for job in trials.jobs] == [True, True]


@pytest.mark.parametrize(
    ("curve", "expected", "ending"),
    [
        ({8: (50, 0), 16: (80, 0), 32: (70, 0)}, (16, 32), "out_of_memory"),
        ({8: (50, 0), 16: (80, 0), 32: (30, GIB // 2), 64: (20, 0)}, (16, 16), "swapping"),
        ({2: (10, 0)}, (2, 2), "ok"),
    ],
    ids=["fails", "swaps", "starts-too-high"],
)
def test_a_sweep_finds_the_fastest_and_the_largest_usable_batch(curve, expected, ending):
    def script(job):
        if job.batch_size not in curve:
            return "out_of_memory"
        speed, swap = curve[job.batch_size]
        return measured(job, speed, swap_growth_bytes=swap)

    run = run_of(Scripted(script))
    run.sweep(CASE, Sweep("batch_size", 1024))
    results = list(run.results.values())
    assert read_sweep(results) == SweepSummary(*expected)
    assert results[-1].status == ending


def test_a_sweep_finds_the_longest_sequence_that_fits():
    def script(job):
        return 1e6 / job.sequence_length**1.5 if job.sequence_length < 3000 else "swapping"

    run = run_of(Scripted(script))
    first = replace(language_case("smollm2-135m-lora"), batch_size=1, sequence_length=256)
    run.sweep(first, Sweep("sequence_length"))
    assert read_sweep(run.results.values(), "sequence_length") == SweepSummary(256, 2048)
