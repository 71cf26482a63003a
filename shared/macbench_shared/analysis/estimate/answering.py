"""Puts fit and hours together, for each machine that a question is about."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from macbench_shared.analysis.estimate import machines, recipes, wording
from macbench_shared.analysis.estimate.fit import Fit, Judge
from macbench_shared.analysis.estimate.hours import Duration, TooFar, duration
from macbench_shared.analysis.estimate.machines import Machine
from macbench_shared.analysis.estimate.measurements import Measurement
from macbench_shared.analysis.estimate.question import Plan
from macbench_shared.analysis.estimate.rows import Estimate
from macbench_shared.catalogue.case import Parameters
from macbench_shared.catalogue.language.decoder import least_parameters
from macbench_shared.contract.machine import GIB

# Of the measurements behind an estimate. A sweep leaves dozens, and far ones count for little.
MAX_NAMED = 3
# Another release serves if its nearest measurement is nearer than the ranked release's by this.
OTHER_RELEASE_DOUBLINGS = 1
# Once a job has run out of memory, another is suggested only if it needs this share or less.
CLEARLY_LESS = 0.75


@dataclass(frozen=True)
class Answer:
    # The answer in words, the model first.
    sentences: list[str]
    # The machines that were asked about; or else the board's; or else the same as `usual`.
    rows: list[Estimate]
    # Any GPU and any Mac, in their common sizes.
    usual: list[Estimate] = field(default_factory=list)
    # Whether the sentences already say all that the rows do.
    is_all_in_words: bool = False
    # Whether the agent measured it on its own machine.
    is_measured: bool = False


def answer(plan: Plan, measurements: Sequence[Measurement] = ()) -> Answer:
    board = _Board(plan, [each for each in measurements if plan.device in (None, each.device)])
    on_board = machines.measured(board.measurements)
    if plan.hardware:
        named, caveat = machines.named(plan, on_board)
        rows = [board.estimate(machine) for machine in named]
        sentences = [*wording.about_rows(plan, rows), *filter(None, [caveat])]
        return Answer(sentences, rows, is_all_in_words=len(rows) <= wording.MAX_MACHINES_IN_WORDS)
    usual = [board.estimate(machine) for machine in machines.common(plan)]
    if plan.memory_gb:
        alike = [board.estimate(each) for each in on_board if each.memory_gb == plan.memory_gb]
        return Answer(wording.about_rows(plan, usual), usual + alike, usual, not alike)
    rows = [board.estimate(machine) for machine in on_board]
    return Answer(wording.about_sizes(plan, usual), rows or usual, usual)


class _Board:
    def __init__(self, plan: Plan, measurements: Sequence[Measurement]) -> None:
        self.plan, self.measurements = plan, measurements
        self._of_hardware = defaultdict(list)
        # By the GPU's maker. Of the hardware that says the same about memory, one is enough.
        self._witnesses: dict[str | None, dict[object, Measurement]] = defaultdict(dict)
        for each in measurements:
            self._of_hardware[each.hardware].append(each)
            if each.established and each.finetune.decoder == plan.decoder:
                word = each.parameters, each.backend, each.ran_with_gb, each.failed_with_gb
                vendor = Machine.of(each.hardware, None).target.vendor
                self._witnesses[vendor].setdefault(word, each)

    def estimate(self, machine: Machine) -> Estimate:
        """On the back end that serves the machine best."""
        if not self.plan.has_formula:
            return self._floor(machine)
        own = self._of_hardware[machine.hardware]
        measured = {each.backend for each in own}
        witnesses = [each for each in own if each.finetune.decoder == self.plan.decoder]
        witnesses += self._witnesses[machine.target.vendor].values()
        options = []
        for backend in sorted(measured | {machine.usual_backend}):
            judge = Judge(self.plan, machine, backend, witnesses)
            options.append((judge, fit := judge.best(), self._time(judge, fit)))
        judge, fit, time = min(options, key=lambda option: _preference(*option[1:]))
        row = Estimate(
            **self._facts(machine, judge.backend, fit.parameters),
            chunked_loss=fit.finetune.chunked_loss,
            method="board" if fit.witness else "formula",
            needed_gb=fit.needed_bytes / GIB,
            fits=fit.fits,
            tight=fit.is_tight,
            alternatives=self._alternatives(judge, fit),
            workload=fit.witness.workload if fit.witness else None,
            note=self._note(machine, fit, time),
        )
        return self._with_hours(row, time) if isinstance(time, Duration) else row

    def _facts(self, machine: Machine, backend: str, parameters: Parameters) -> dict[str, Any]:
        return Estimate.columns_of(parameters) | {
            "hardware": machine.hardware,
            "memory_gb": machine.memory_gb,
            "room_gb": machine.room_bytes and machine.room_bytes / GIB,
            "device": "gpu" if machine.target.is_gpu else "cpu",
            "backend": backend,
            "parameters": self.plan.decoder.parameters if self.plan.decoder else None,
            "tokens": self.plan.tokens,
        }

    def _floor(self, machine: Machine) -> Estimate:
        plan, backend = self.plan, machine.usual_backend
        asked = plan.on(machine.target)
        if plan.decoder:
            weights: float = plan.finetune(asked).memory(backend, machine.target).weight_bytes
        else:
            is_float32 = asked.precision == "float32" or asked.training == "full"
            each = 0.5 if asked.training == "qlora" else 4 if is_float32 else 2
            weights = least_parameters(plan.config) * each
        is_hopeless = machine.room_bytes is not None and weights > machine.room_bytes
        return Estimate(
            **self._facts(machine, backend, asked),
            method="floor",
            needed_gb=weights / GIB or None,
            fits=False if is_hopeless else None,
            note="Only the weights are counted. Measure it with `macbench-agent estimate`.",
        )

    def _time(self, judge: Judge, fit: Fit) -> Duration | str | None:
        """The duration, or why there is none. None if it does not fit."""
        if fit.fits is False:
            return None
        releases = defaultdict(list)
        for each in self._of_hardware[judge.machine.hardware]:
            is_alike = (each.backend, each.precision) == (judge.backend, fit.finetune.precision)
            if is_alike and each.tokens_per_second:
                releases[each.other_release].append(each)
        times, why = [], "Nothing similar has been measured on this hardware."
        for found in releases.values():
            try:
                times.append(duration(fit.finetune, self.plan.tokens, found))
            except TooFar as reason:
                why = str(reason)

        def distance(time: Duration) -> tuple[bool, float]:
            is_other = bool(time.basis[0].other_release)
            return time.doublings > 0, time.doublings + OTHER_RELEASE_DOUBLINGS * is_other

        return min(times, key=distance) if times else why

    def _with_hours(self, row: Estimate, time: Duration) -> Estimate:
        names, watts = [each.name for each in time.basis], time.basis[0].watts
        if len(names) > MAX_NAMED:
            names[MAX_NAMED:] = [f"and {len(names) - MAX_NAMED} farther"]
        return replace(
            row,
            tokens_per_second=self.plan.tokens / time.hours / 3600,
            low_hours=time.low_hours,
            estimated_hours=time.hours,
            high_hours=time.high_hours,
            energy_kwh=watts and watts * time.hours / 1000,
            rests_on="; ".join(names),
            workload=time.basis[0].workload,
        )

    def _alternatives(self, judge: Judge, fit: Fit) -> list[str]:
        if fit.fits is None or (fit.fits and not fit.is_tight):
            return []

        def is_better(parameters: Parameters) -> bool:
            other = judge.judge(parameters)
            is_near_failure = other.needed_bytes > CLEARLY_LESS * fit.needed_bytes
            if fit.witness and not fit.fits and is_near_failure and not other.witness:
                return False
            return bool(other.fits) and not (fit.fits and other.is_tight)

        asked, phrases = fit.parameters, []
        if not fit.fits:
            asked = self.plan.on(judge.machine.target)
        for parameters in recipes.nearest(asked, is_better, most=1 if fit.fits else None):
            other = judge.judge(parameters)
            costs = [wording.gigabytes(other.needed_bytes / GIB)]
            costs += ["tight"] if other.is_tight else []
            if isinstance(time := self._time(judge, other), Duration):
                costs.append(f"about {wording.span_of(time.hours)}")
            phrases.append(f"{recipes.changes(asked, parameters)} ({', '.join(costs)})")
        return phrases

    def _note(self, machine: Machine, fit: Fit, time: Duration | str | None) -> str | None:
        notes = []
        if fit.witness and not fit.fits:
            is_own = fit.witness.hardware == machine.hardware
            who = "This hardware" if is_own else fit.witness.hardware
            notes.append(f"{who} ran out of memory on {fit.witness.workload}.")
        elif fit.witness and fit.needed_bytes > (machine.room_bytes or 0):
            notes.append(f"It has run on {fit.witness.hardware}, although the formula says no.")
        if faster := fit.passed_over:
            aid = "checkpointing" if faster.parameters != fit.parameters else "the chunked loss"
            needed = wording.gigabytes(faster.needed_bytes / GIB)
            notes.append(f"Without {aid} it is a tight fit, at about {needed}.")
        if isinstance(time, str) and self._of_hardware[machine.hardware]:
            notes.append(f"No time estimate. {time}")
        if not all(each.established for each in self._of_hardware[machine.hardware]):
            notes.append("Only one contributor has reported this hardware.")
        return " ".join(notes) or None


def _preference(fit: Fit, time: Duration | str | None) -> tuple[bool, bool, bool, float]:
    """What fits, then what has hours, then what was measured as asked, then the fastest."""
    if isinstance(time, Duration):
        return False, False, time.doublings > 0, time.hours
    return fit.fits is False, True, fit.witness is None, fit.needed_bytes
