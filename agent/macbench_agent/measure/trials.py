"""Starts a case's worker, unless that is known to be hopeless, and explains a GPU's failure."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

from macbench_agent.machine import doctor, memory
from macbench_agent.measure.worker import Event, Outcome, Worker
from macbench_shared.contract.job import STANDARD, Budget, Custom, Job, Settings
from macbench_shared.contract.machine import GIB, Fingerprint, Gpu
from macbench_shared.contract.record import MAX_DETAIL_LENGTH, printable
from macbench_shared.contract.report import Case
from macbench_shared.errors import UserError


class Trials:
    def __init__(
        self,
        fingerprint: Fingerprint,
        worker: Worker,
        listen: Callable[[Event], None],
        model: str | None = None,
        deadline: float = math.inf,
    ) -> None:
        """`model` is a user's own, as FILE.py:FUNCTION."""
        self.fingerprint, self.listen, self.model, self.deadline = (
            fingerprint,
            listen,
            model,
            deadline,
        )
        self._worker, self.platform = worker, worker.platform
        self._no_gpu: str | None = None

    def gpu_of(self, case: Case) -> Gpu | None:
        return None if case.gpu_index is None else self.fingerprint.machine.gpus[case.gpu_index]

    def job(self, case: Case, settings: Settings = STANDARD) -> Job:
        budget = Budget()
        if case.sustain_seconds:
            budget = Budget(sampling_seconds=case.sustain_seconds, sustain=True)
        return Job(
            *(case.workload, case.batch_size, case.device, case.backend),
            settings=settings,
            custom=case.custom or Custom(),
            budget=budget,
            model=self.model,
        )

    def attempt(self, case: Case, job: Job, limit_seconds: float = math.inf) -> Outcome:
        gpu, facts = self.gpu_of(case), {}
        if gpu and self._no_gpu:
            return Outcome("gpu_unavailable", self._no_gpu)
        # Nothing is known of a user's model; the watch on swap protects the machine there.
        if not job.model:
            fit = memory.estimate(self.platform, job, gpu)
            facts["estimated_memory_bytes"] = min(fit.needed_bytes, 2**60)
            if not fit.fits:
                detail = (
                    f"Not started: it needs about {fit.needed_bytes / GIB:.1f} GB and there are "
                    f"{fit.room_bytes / GIB:.1f}. Use a smaller --batch-size."
                )
                return Outcome("would_not_fit", detail, facts)
        if job.needs_own_reference:
            reference = self._worker.interpreter.scratch / f"{job.workload}.npz"
            job = replace(job, reference_file=str(reference))
            if not reference.exists():
                plain = replace(job, task="reference", device="cpu", settings=STANDARD)
                made = self._worker.run(plain, None, self.listen, self.deadline)
                if made.mistake:
                    raise UserError(printable(made.mistake, 1000))
                if made.status != "ok":
                    return made
        deadline = min(self.deadline, time.monotonic() + limit_seconds)
        outcome = self._worker.run(job, self.platform.card(case.gpu_index), self.listen, deadline)
        outcome.facts |= facts
        if gpu and outcome.status in ("gpu_unavailable", "wrong_device", "crashed"):
            if cause := doctor.explain_failure(
                self.platform, self.fingerprint, case, outcome.status
            ):
                detail = f"{(outcome.detail or '')[:200]} {cause}"
                outcome.detail = printable(detail, MAX_DETAIL_LENGTH)
            if outcome.status == "gpu_unavailable":
                self._no_gpu = outcome.detail
        return outcome
