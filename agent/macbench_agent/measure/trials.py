"""Starts a case's worker, unless that is known to be hopeless, and explains a GPU's failure."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from macbench_agent.machine import doctor, memory
from macbench_agent.machine.platforms import Platform
from macbench_agent.measure.own_model import OwnModel
from macbench_agent.measure.worker import Event, Outcome, Worker
from macbench_shared.contract.job import STANDARD, Budget, Custom, Job, Settings
from macbench_shared.contract.machine import GIB, Fingerprint, Gpu
from macbench_shared.contract.record import MAX_DETAIL_LENGTH, printable
from macbench_shared.contract.report import Case
from macbench_shared.errors import UserError

# For a case of several trials, where one more trial says more than longer ones would. A GPU may
# need over 20 steps to settle; a CPU needs a few.
BRIEF = {"gpu": Budget(6, 3), "cpu": Budget(0.75, 1.5)}


@dataclass
class Trials:
    fingerprint: Fingerprint
    worker: Worker
    listen: Callable[[Event], None]
    own_model: OwnModel | None = None
    # On the clock of `time.monotonic`.
    deadline: float = math.inf
    brief: bool = False
    # Why a back end sees no GPU, so that its other cases need no worker.
    _no_gpu: dict[str, str | None] = field(default_factory=dict)

    @property
    def platform(self) -> Platform:
        return self.worker.platform

    def gpu_of(self, case: Case) -> Gpu | None:
        return None if case.gpu_index is None else self.fingerprint.machine.gpus[case.gpu_index]

    def job(self, case: Case, settings: Settings | None = None) -> Job:
        budget = BRIEF[case.device] if self.brief else Budget()
        if case.sustain_seconds:
            budget = Budget(sampling_seconds=case.sustain_seconds, sustain=True)
        return Job(
            *(case.workload, case.batch_size, case.device, case.backend),
            settings=settings or case.standard_settings,
            custom=case.custom or Custom(),
            budget=budget,
            model=self.own_model.place if self.own_model else None,
            sequence_length=case.sequence_length,
            stock=case.profile == "stock",
        )

    def would_fit(self, case: Case) -> bool:
        job = self.job(case)
        return bool(job.model) or memory.estimate(self.platform, job, self.gpu_of(case)).fits

    def attempt(self, case: Case, job: Job, limit_seconds: float = math.inf) -> Outcome:
        gpu, facts = self.gpu_of(case), {}
        if gpu and case.backend in self._no_gpu:
            return Outcome("gpu_unavailable", self._no_gpu[case.backend])
        # Nothing is known of a user's model; the watch on swap protects the machine there.
        if not job.model:
            fit = memory.estimate(self.platform, job, gpu)
            facts["estimated_memory_bytes"] = min(fit.needed_bytes, 2**60)
            if not fit.fits:
                smaller = (
                    "--batch-size or --sequence-length" if job.sequence_length else "--batch-size"
                )
                detail = (
                    f"Not started: it needs about {fit.needed_bytes / GIB:.1f} GB and there are "
                    f"{fit.room_bytes / GIB:.1f}. A smaller {smaller} needs less."
                )
                return Outcome("would_not_fit", detail, facts)
        if job.needs_own_reference:
            reference = self.worker.interpreter.scratch / f"{job.workload}.npz"
            job = replace(job, reference_file=str(reference))
            if not reference.exists():
                plain = replace(job, task="reference", device="cpu", settings=STANDARD, stock=False)
                made = self.worker.run(plain, None, self.listen, self.deadline)
                if made.mistake:
                    raise UserError(printable(made.mistake, 1000))
                if made.status != "ok":
                    return made
        deadline = min(self.deadline, time.monotonic() + limit_seconds)
        outcome = self.worker.run(job, self.platform.card(case.gpu_index), self.listen, deadline)
        outcome.facts |= facts
        if gpu and outcome.status in ("gpu_unavailable", "wrong_device", "crashed"):
            if cause := doctor.explain_failure(
                self.platform, self.fingerprint, case, outcome.status
            ):
                detail = f"{(outcome.detail or '')[:200]} {cause}"
                outcome.detail = printable(detail, MAX_DETAIL_LENGTH)
            if outcome.status == "gpu_unavailable":
                self._no_gpu[case.backend] = outcome.detail
        return outcome


def settings_of(job: Job, outcome: Outcome) -> Settings:
    """As they turned out. A framework's defaults, or a user's file, may differ from the job."""
    return replace(job.settings, **outcome.facts.get("settings", {}))
