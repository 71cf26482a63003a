from types import SimpleNamespace

import pytest

from macbench_agent.measure.trials import Trials
from macbench_agent.measure.tuning import Tuner
from macbench_agent.measure.worker import Outcome
from macbench_shared.contract.envelope import read_report
from macbench_shared.contract.job import STANDARD, Settings
from macbench_shared.contract.report import Case
from tests.agent.machine.test_doctor import CARD, CUDA, setup
from tests.pretend import PretendPlatform
from tests.programs import agent, hasty

CASE = Case(workload="vgg16", device="gpu", gpu_index=0, batch_size=16, profile="tuned")


class Scripted(Trials):
    """A synthetic card, whose speed under each job is given by a function."""

    def __init__(self, speed_of, packages=CUDA):
        super().__init__(
            setup(packages, CARD, "linux"),
            SimpleNamespace(platform=PretendPlatform()),
            lambda _: None,
        )
        self.speed_of, self.jobs = speed_of, []

    def attempt(self, case, job, limit_seconds=None):
        self.jobs.append(job)
        if (speed := self.speed_of(job)) is None:
            return Outcome("incorrect")
        return Outcome("ok", facts={"duration_seconds": 9.0}, samples=[(1, 16 / speed)] * 3)


def card(job):
    settings = job.settings
    if settings.precision == "mixed_float16":
        return None
    return 100 * (1 + settings.tf32) * (1 + settings.xla) * (1 + 0.01 * settings.fused_optimizer)


def test_the_search_keeps_what_clearly_helps_and_rejects_what_is_wrong():
    choice, _ = Tuner(Scripted(card), 60).first_trial(CASE, None)
    assert (choice.settings, round(choice.search.gain)) == (Settings(tf32=True, xla=True), 4)
    assert "incorrect" in [candidate.status for candidate in choice.search.candidates]


def test_a_lucky_look_does_not_survive_being_measured_afresh():
    launcher = Scripted(lambda job: (300 if job.budget.rough else 90) if job.settings.xla else 100)
    choice, _ = Tuner(launcher, 60).first_trial(CASE, None)
    assert (launcher.jobs[-2].settings.xla, choice.settings) == (True, STANDARD)


def test_the_winner_is_remembered_until_the_fingerprint_changes():
    trials = []
    for packages in (CUDA, CUDA, CUDA | {"keras": "3.16.1"}):
        launcher = Scripted(card, packages)
        assert Tuner(launcher, 60).first_trial(CASE, None)[0].settings.xla
        trials.append(len(launcher.jobs))
    assert trials[0] == trials[2] > trials[1] == 1


def test_no_candidate_starts_once_the_budget_is_spent():
    choice, outcome = Tuner(Scripted(card), 0).first_trial(CASE, None)
    assert (choice.settings, len(choice.search.candidates), outcome.status) == (STANDARD, 1, "ok")


@pytest.mark.worker
def test_a_real_search_rejects_a_setting_that_gives_wrong_numbers(tmp_path):
    case = ("--workload", "cifar10-tutorial", "--device", "cpu", "--batch-size", 8)
    tuning = ("--profile", "both", "--tune-seconds", 1, "--output", tmp_path / "r.json")
    shown = agent("run", *case, *tuning, **hasty(PLANTED_FAULT="wrong_fusion")).stdout
    standard, tuned = read_report(tmp_path / "r.json").report.results
    assert [candidate.status for candidate in tuned.search.candidates] == ["ok", "incorrect"]
    assert (standard.status, tuned.status, tuned.settings) == ("ok", "ok", STANDARD)
    assert "times the standard profile" in shown
    assert "model.compile(" in shown
