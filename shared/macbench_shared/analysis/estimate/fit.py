"""Whether a fine-tune fits a machine: by what a board has seen, or else by the formula."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from macbench_shared.analysis.estimate.machines import Machine
from macbench_shared.analysis.estimate.measurements import Measurement
from macbench_shared.analysis.estimate.question import Plan
from macbench_shared.catalogue.case import Parameters
from macbench_shared.catalogue.language import Finetune

# Above this share of the room, a fit is tight. An allocator's waste, or a desktop on the same
# GPU, can take the rest.
TIGHT_SHARE = 0.9
# A board's many machines ask about the same few recipes.
_needed_bytes = functools.lru_cache(4096)(Finetune.needed_bytes)


@dataclass(frozen=True)
class Fit:
    parameters: Parameters
    finetune: Finetune
    needed_bytes: int
    # None where the size of the memory is unknown.
    fits: bool | None
    is_tight: bool
    # The measurement that settled it, if the formula did not.
    witness: Measurement | None = None
    # A faster way that would be a tight fit.
    passed_over: "Fit | None" = None


@dataclass(frozen=True)
class Judge:
    """Judges the recipes of one plan, on one machine and back end."""

    plan: Plan
    machine: Machine
    backend: str
    # Of the plan's model, on GPUs of this machine's maker or else on CPUs.
    measurements: Sequence[Measurement] = ()

    def best(self) -> Fit:
        """The fastest way to run what was asked with room to spare; or else that fits at all."""
        asked = self.plan.on(self.machine.target)
        ways = [asked]
        if self.plan.parameters.checkpointing is None:
            ways.append(replace(asked, checkpointing=True))
            # Whoever asks for a job that this hardware has run means the recipe that it ran.
            seen = {m.parameters for m in self.measurements if m.hardware == self.machine.hardware}
            ways = [way for way in ways if way in seen] or ways
        fits = [self.judge(way) for way in ways]
        if self.backend == "torch" and fits[-1].witness is None:
            chunked = self.judge(ways[-1], chunked_loss=True)
            fits += [chunked] if chunked.needed_bytes < fits[-1].needed_bytes else []
        fitting = [fit for fit in fits if fit.fits is not False]
        safe = [fit for fit in fitting if fit.witness or not fit.is_tight]
        if safe and safe[0] is not fitting[0]:
            return replace(safe[0], passed_over=fitting[0])
        return (safe or fitting or fits[-1:])[0]

    def judge(self, parameters: Parameters, chunked_loss: bool = False) -> Fit:
        finetune, room = self.plan.finetune(parameters, chunked_loss), self.machine.room_bytes
        needed = _needed_bytes(finetune, self.backend, self.machine.target)
        if room is None:
            return Fit(parameters, finetune, needed, None, False)
        fits, witness = self._seen(finetune, needed) or (needed <= room, None)
        is_tight = fits and needed > TIGHT_SHARE * room
        return Fit(parameters, finetune, needed, fits, is_tight, witness)

    def _seen(self, finetune: Finetune, needed: int) -> tuple[bool, Measurement] | None:
        """The same method, needing no more than what ran or no less than what failed.

        The machine's own hardware speaks first, and a failure before a success.
        """
        size, verdicts = self.machine.memory_gb or 0, []
        for each in self.measurements:
            is_own = each.hardware == self.machine.hardware
            is_alike = (each.training, each.precision) == (
                finetune.recipe.training,
                finetune.precision,
            )
            if not is_alike:
                continue
            theirs = _needed_bytes(each.finetune, each.backend, self.machine.target)
            if needed >= theirs and any(gb >= size for gb in each.failed_with_gb):
                verdicts.append((not is_own, False, each))
            has_run = each.backend == self.backend and any(gb <= size for gb in each.ran_with_gb)
            if has_run and needed <= theirs:
                verdicts.append((not is_own, True, each))
        if any(fits for _, fits, _ in verdicts):
            # A success on this back end outweighs a failure on another.
            verdicts = [v for v in verdicts if v[2].backend == self.backend]
        return min(verdicts, key=lambda verdict: verdict[:2])[1:] if verdicts else None
