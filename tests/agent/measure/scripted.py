"""Trials on a synthetic card, whose speed under each job is given by a function."""

from dataclasses import replace
from types import SimpleNamespace

from macbench_agent.measure.outcome import Outcome
from macbench_agent.measure.trials import Trials
from macbench_shared.contract.machine import Gpu, Software
from tests.pretend import PretendPlatform

CARD = Gpu(name="RTX 4090", vendor="nvidia", compute_capability="8.9")


class Scripted(Trials):
    """`speed_of` gives samples a second, None for wrong arithmetic, or a whole outcome."""

    def __init__(self, speed_of, packages=None, defaults=None, facts=None, **answers):
        platform = PretendPlatform(gpus=[CARD], room_bytes=lambda: 2**34, **answers)
        fingerprint = platform.fingerprint(Software(python="3.12.0", packages=packages or {}))
        super().__init__(fingerprint, SimpleNamespace(platform=platform), lambda _: None)
        self.speed_of, self.defaults, self.facts, self.jobs = speed_of, defaults, facts, []

    def attempt(self, case, job, limit_seconds=None):
        self.jobs.append(job)
        facts = {"duration_seconds": 9.0} | (self.facts or {})
        if job.stock and self.defaults:
            facts["settings"] = self.defaults
            job = replace(job, settings=replace(job.settings, **self.defaults))
        speed = self.speed_of(job)
        if speed is None or isinstance(speed, Outcome):
            return speed or Outcome("incorrect")
        return Outcome("ok", facts=facts, samples=[(1, case.batch_size / speed)] * 3)
