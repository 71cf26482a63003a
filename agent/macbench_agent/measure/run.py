"""Measures cases one trial at a time, and gathers the trials into results."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from macbench_agent.measure.forecast import Forecast
from macbench_agent.measure.trials import Trials, settings_of
from macbench_agent.measure.tuning import Tuner
from macbench_agent.measure.worker import Outcome
from macbench_shared.analysis.flags import HEAVY_SWAP_BYTES
from macbench_shared.analysis.narrative import outcome_text
from macbench_shared.analysis.summary import samples_per_second, step_seconds, tokens_per_second
from macbench_shared.catalogue.failures import MEMORY_FAILURES
from macbench_shared.contract.job import MIN_SEQUENCE_LENGTH
from macbench_shared.contract.machine import GIB
from macbench_shared.contract.record import MAX_DETAIL_LENGTH, printable
from macbench_shared.contract.report import MAX_RESULTS, MAX_TRIALS, Case, Result, Trial

# Larger batches level off, or lose a few percent. Losing this much while swap grows is swapping.
SWAP_SLOWDOWN = 0.75
# Without --repeat, a run has as many rounds as fit in this time, within these bounds. Fewer than
# three trials give an interval too wide to say anything.
RUN_SECONDS = 108
FEWEST_TRIALS, MOST_TRIALS = 3, 8
# A trial has five steps at least, so a case with slower steps than this gets only one.
SLOW_STEP_SECONDS = 2


class Observer(Protocol):
    def starting(self, case: Case, ahead: Sequence[Case]) -> None:
        """A trial begins, with these still to come."""

    def finished(self, result: Result) -> None: ...


class Run:
    def __init__(
        self,
        trials: Trials,
        tuner: Tuner,
        forecast: Forecast,
        observer: Observer,
        cooldown_seconds: float = 0,
    ) -> None:
        self._trials, self._tuner, self._forecast = trials, tuner, forecast
        self._observer, self._cooldown_seconds = observer, cooldown_seconds
        self._warm = False
        self._first_outcomes: dict[Case, Outcome] = {}
        self.results: dict[Case, Result] = {}

    def measure(self, cases: Sequence[Case], repeat: int | None = None) -> bool:
        """In rounds, so that a slow change in the machine falls on every case alike.

        Returns whether there was time for every trial.
        """
        rounds = repeat or min(MOST_TRIALS, MAX_TRIALS // len(cases))
        order = [(case, number) for number in range(rounds) for case in cases]

        def is_due(case: Case, number: int) -> bool:
            so_far = self.results.get(case)
            if so_far and (so_far.status != "ok" or number < len(so_far.trials)):
                return False
            if repeat:
                return True
            if case.sustain_seconds or (so_far and step_seconds(so_far) > SLOW_STEP_SECONDS):
                return number == 0
            # By time alone: stopping when trials agree would narrow the intervals.
            return (
                number < FEWEST_TRIALS or (number + 1) * self._round_seconds(cases) <= RUN_SECONDS
            )

        def is_expected(case: Case, number: int) -> bool:
            """Before a case's first trial, only the forecast says whether it will get more."""
            slow = (
                case not in self.results and self._forecast.step_seconds(case) > SLOW_STEP_SECONDS
            )
            return is_due(case, number) and not (slow and number and not repeat)

        # What cannot fit is answered at once, and stays out of the forecast. Tuning may yet fit it.
        for case in cases:
            if case.profile != "tuned" and is_due(case, 0) and not self._trials.would_fit(case):
                self._record(self._first(case))
        for place, (case, number) in enumerate(order):
            if is_due(case, number) and self._has_time_for(case):
                ahead = [later for later, n in order[place + 1 :] if is_expected(later, n)]
                self._record(self._trial(case, ahead))
        return not any(is_due(case, number) for case, number in order)

    def sweep(self, first: Case, varied: str, largest: int) -> None:
        """Double a field of the case until it fails. If the first fails for memory, halve it."""
        size = start = getattr(first, varied)
        best, smallest = 0.0, MIN_SEQUENCE_LENGTH if varied == "sequence_length" else 1
        while smallest <= size <= largest and len(self.results) < MAX_RESULTS:
            result = self._trial(first.model_copy(update={varied: size}), [])
            if rate := tokens_per_second(result) or samples_per_second(result):
                grown = result.trials[0].conditions.swap_growth_bytes or 0
                if grown > HEAVY_SWAP_BYTES or (grown and rate < SWAP_SLOWDOWN * best):
                    detail = (
                        f"Ran at {outcome_text(result)} while swap grew by {grown / GIB:.1f} GB."
                    )
                    result = result.model_copy(update={"status": "swapping", "detail": detail})
            self._record(result)
            if rate and result.status == "ok" and size >= start:
                size, best = size * 2, max(best, rate)
            elif not best and result.status in MEMORY_FAILURES:
                size //= 2
            else:
                return

    def _round_seconds(self, cases: Sequence[Case]) -> float:
        """How long one trial of each case takes, leaving out those that have failed."""
        failed = {case for case, result in self.results.items() if result.status != "ok"}
        return sum(self._forecast.seconds(case) for case in cases if case not in failed)

    def _has_time_for(self, case: Case) -> bool:
        """Until a trial has run here the forecast is a guess, so the first is always tried."""
        needed = self._forecast.seconds(case) if self._warm else 0
        return time.monotonic() + needed < self._trials.deadline

    def _trial(self, case: Case, ahead: Sequence[Case]) -> Result:
        self._observer.starting(case, ahead)
        if self._warm and self._cooldown_seconds:
            self._trials.listen({"event": "cooling"})
            time.sleep(self._cooldown_seconds)
            self._trials.listen({"event": "cooled"})
        earlier = self.results.get(case)
        return self._again(earlier) if earlier else self._first(case)

    def _first(self, case: Case) -> Result:
        job, search = self._trials.job(case), None
        if case.profile == "tuned":
            stock = self._first_outcomes.get(case.model_copy(update={"profile": "stock"}))
            choice, outcome = self._tuner.first_trial(case, stock)
            job, search = self._trials.job(case, choice.settings), choice.search
        else:
            outcome = self._first_outcomes[case] = self._trials.attempt(case, job)
        facts = outcome.facts
        assert outcome.status
        return Result(
            case=case,
            status=outcome.status,
            detail=outcome.detail or printable(facts.get("note", ""), MAX_DETAIL_LENGTH) or None,
            settings=settings_of(job, outcome),
            variables=facts.get("variables", {}),
            search=search,
            parameters=facts.get("parameters"),
            estimated_memory_bytes=facts.get("estimated_memory_bytes"),
            trials=self._trial_of(outcome),
        )

    def _again(self, earlier: Result) -> Result:
        """The first trial's check stands for the case, so later ones skip it and carry a copy."""
        case, check = earlier.case, earlier.trials[0].check
        job = self._trials.job(case, earlier.settings if case.profile == "tuned" else None)
        job = replace(job, check=False, workaround=bool(check and check.workaround))
        outcome = self._trials.attempt(case, job)
        added = [trial.model_copy(update={"check": check}) for trial in self._trial_of(outcome)]
        changes = {"status": outcome.status, "detail": outcome.detail or earlier.detail}
        return earlier.model_copy(update=changes | {"trials": (*earlier.trials, *added)})

    def _trial_of(self, outcome: Outcome) -> tuple[Trial, ...]:
        """None if no worker was started."""
        started = "duration_seconds" in outcome.facts
        self._warm |= started
        return (outcome.trial(),) if started else ()

    def _record(self, result: Result) -> None:
        # A trial cut off by the time limit spoils neither its case's earlier ones nor a resume.
        if result.status != "interrupted":
            self.results[result.case] = result
        self._forecast.learn(result)
        self._observer.finished(result)
