from dataclasses import replace

import pytest

from macbench_agent.measure.tuning import Tuner
from macbench_shared.catalogue.case import Case
from macbench_shared.catalogue.settings import Settings
from macbench_shared.contract.envelope import read_report
from tests.agent.measure.scripted import APPLE, Scripted
from tests.agent.measure.test_run import language_case
from tests.programs import agent, hasty

CASE = Case(workload="vgg16", device="gpu", gpu_index=0, batch_size=16, profile="tuned")


def card(job):
    settings = job.settings
    if settings.precision == "mixed_float16":
        return "incorrect"
    return 100 * (1 + settings.tf32) * (1 + settings.xla) * (1 + 0.01 * settings.fused_optimizer)


def test_the_search_keeps_what_clearly_helps_and_rejects_what_is_wrong():
    choice, _ = Tuner(Scripted(card), 60).first_trial(CASE, None)
    assert (choice.settings, round(choice.search.gain)) == (Settings(tf32=True, xla=True), 4)
    assert "incorrect" in [candidate.status for candidate in choice.search.candidates]


def test_a_lucky_look_does_not_survive_being_measured_afresh():
    launcher = Scripted(lambda job: (300 if job.budget.rough else 90) if job.settings.xla else 100)
    choice, _ = Tuner(launcher, 60).first_trial(CASE, None)
    assert (launcher.jobs[-2].settings.xla, choice.settings) == (True, Settings())


def test_the_winner_is_remembered_until_the_fingerprint_changes():
    trials = []
    for packages in ({}, {}, {"keras": "3.16.1"}):
        launcher = Scripted(card, packages)
        assert Tuner(launcher, 60).first_trial(CASE, None)[0].settings.xla
        trials.append(len(launcher.jobs))
    assert trials[0] == trials[2] > trials[1] == 1


def test_the_search_starts_from_stock_and_states_its_gain_against_it():
    trials = Scripted(card, defaults={"tf32": True, "xla": True})
    choice, _ = Tuner(trials, 60).first_trial(CASE, None)
    assert (trials.jobs[0].stock, any(job.stock for job in trials.jobs[1:])) == (True, False)
    assert choice.settings == Settings(tf32=True, xla=True)
    assert (choice.search.baseline, choice.search.gain) == ("stock", 1)


def test_metal_is_never_given_settings_that_copy_to_the_cpu():
    trials = Scripted(lambda job: 100, gpu=APPLE)
    Tuner(trials, 60).first_trial(CASE, None)
    tried = {(job.settings.precision, job.settings.fixed_loss_scale) for job in trials.jobs}
    assert tried == {("float32", False), ("mixed_float16", True)}


def test_a_language_model_keeps_its_precision_and_may_lose_its_checkpointing():
    case = replace(language_case("qwen3-4b-qlora"), profile="tuned")
    trials = Scripted(lambda job: 100 * (2 if job.settings.checkpointing is False else 1))
    choice, _ = Tuner(trials, 60).first_trial(case, None)
    assert choice.settings == replace(case.standard_settings, checkpointing=False)
    assert {job.settings.chunked_loss for job in trials.jobs} == {False, True}
    assert {job.settings.attention for job in trials.jobs} == {None, "eager"}


def test_no_candidate_starts_once_the_budget_is_spent():
    choice, outcome = Tuner(Scripted(card), 0).first_trial(CASE, None)
    assert (choice.settings, len(choice.search.candidates), outcome.status) == (Settings(), 1, "ok")


@pytest.mark.worker
def test_a_real_search_rejects_a_setting_that_gives_wrong_numbers(tmp_path):
    case = ("--workload", "cifar10-tutorial", "--device", "cpu", "--batch-size", 8)
    tuning = (
        "--profile",
        "both",
        "--tune-seconds",
        1,
        "--repeat",
        1,
        "--output",
        tmp_path / "r.json",
    )
    shown = agent("run", *case, *tuning, **hasty(PLANTED_FAULT="wrong_fusion")).stdout
    standard, tuned = read_report(tmp_path / "r.json").report.results
    assert [candidate.status for candidate in tuned.search.candidates] == ["ok", "incorrect"]
    assert (standard.status, tuned.status, tuned.settings.fused_optimizer) == ("ok", "ok", False)
    assert "no setting that was tried is faster than the stock profile" in shown
    assert "model.compile(" not in shown
