"""Measures cases one trial at a time, and gathers the trials into results."""

import time
from collections.abc import Sequence
from typing import Protocol

from macbench_agent.measure.forecast import Forecast
from macbench_agent.measure.trials import Trials
from macbench_agent.measure.tuning import Tuner
from macbench_agent.measure.worker import Outcome
from macbench_shared.analysis.flags import HEAVY_SWAP_BYTES
from macbench_shared.analysis.summary import samples_per_second
from macbench_shared.catalogue.failures import MEMORY_FAILURES
from macbench_shared.contract.job import STANDARD
from macbench_shared.contract.machine import GIB
from macbench_shared.contract.report import MAX_RESULTS, Case, Result

# Larger batches level off, or lose a few percent. Losing this much while swap grows is swapping.
SWAP_SLOWDOWN = 0.75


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
        self._standard: dict[Case, Outcome] = {}
        self.results: dict[Case, Result] = {}

    def measure(self, cases: Sequence[Case], repeat: int = 1) -> None:
        """In rounds, so that a slow change in the machine falls on every case alike."""
        order = [(case, number) for number in range(repeat) for case in cases]
        for place, (case, number) in enumerate(order):
            if self.needs(case, number) and self._has_time_for(case):
                ahead = [later for later, n in order[place + 1 :] if self.needs(later, n)]
                self._record(self._trial(case, ahead))

    def needs(self, case: Case, number: int) -> bool:
        """Whether the trial of this number, from 0, is still to be run."""
        so_far = self.results.get(case)
        return so_far is None or (so_far.status == "ok" and len(so_far.trials) <= number)

    def sweep(self, first: Case, largest: int) -> None:
        """Double the batch until it fails. If the first fails for memory, halve it instead."""
        size, best = first.batch_size, 0.0
        while 1 <= size <= largest and len(self.results) < MAX_RESULTS:
            result = self._trial(first.model_copy(update={"batch_size": size}), [])
            if rate := samples_per_second(result):
                grown = result.trials[0].conditions.swap_growth_bytes or 0
                if grown > HEAVY_SWAP_BYTES or (grown and rate < SWAP_SLOWDOWN * best):
                    detail = f"Ran at {rate:.3g} samples/s while swap grew by {grown / GIB:.1f} GB."
                    result = result.model_copy(update={"status": "swapping", "detail": detail})
            self._record(result)
            if rate and result.status == "ok" and size >= first.batch_size:
                size, best = size * 2, max(best, rate)
            elif not best and result.status in MEMORY_FAILURES:
                size //= 2
            else:
                return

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
        settings, search = (earlier.settings, earlier.search) if earlier else (STANDARD, None)
        if case.profile == "tuned" and not earlier:
            twin = self._standard.get(case.model_copy(update={"profile": "standard"}))
            choice, outcome = self._tuner.first_trial(case, twin)
            settings, search = choice.settings, choice.search
        else:
            outcome = self._trials.attempt(case, self._trials.job(case, settings))
            self._standard[case] = outcome
        trials = earlier.trials if earlier else ()
        started = "duration_seconds" in outcome.facts
        self._warm |= started
        assert outcome.status
        return Result(
            case=case,
            status=outcome.status,
            detail=outcome.detail,
            settings=settings,
            search=search,
            parameters=outcome.facts.get("parameters"),
            estimated_memory_bytes=outcome.facts.get("estimated_memory_bytes"),
            trials=(*trials, outcome.trial()) if started else trials,
        )

    def _record(self, result: Result) -> None:
        # A trial cut off by the time limit spoils neither its case's earlier ones nor a resume.
        if result.status != "interrupted":
            self.results[result.case] = result
        self._forecast.learn(result)
        self._observer.finished(result)
