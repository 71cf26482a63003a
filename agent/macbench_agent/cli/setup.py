"""What every measuring command does first: lock the machine, check the set-up, and warn."""

import contextlib
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from macbench_agent.cli.options import Exit
from macbench_agent.machine import conditions, doctor, lock
from macbench_agent.machine.doctor.gpus import obstacle
from macbench_agent.machine.interpreter import candidates
from macbench_agent.machine.platforms import Platform
from macbench_agent.measure.devices import (
    Devices,
    Wanted,
    choose_backend,
    choose_devices,
    choose_interpreter,
    target,
)
from macbench_agent.measure.worker import Worker
from macbench_shared import paths
from macbench_shared.analysis.flags import condition_flags
from macbench_shared.catalogue.backends import BACKENDS, DEFAULT_BACKEND
from macbench_shared.contract.machine import Fingerprint
from macbench_shared.terminal import err

KEPT_LOGS = 50


@dataclass(frozen=True)
class Setup:
    platform: Platform
    fingerprint: Fingerprint
    worker: Worker
    # On the clock of `time.monotonic`.
    deadline: float
    wanted: Wanted

    def backend(self, asked: str | None, suite: str = "classic") -> str:
        """The one that was asked for, or else the best for this suite. It is installed."""
        gpu, default = target(self.platform, self.wanted.device), BACKENDS[DEFAULT_BACKEND]
        backend = asked or choose_backend(self.fingerprint, suite, gpu)
        doctor.require(self.fingerprint, backend, suite)
        if not asked and backend != default.id:
            why = gpu and suite in default.libraries and obstacle(self.fingerprint, default, gpu)
            reason = f" {why.message}" if why else ""
            err.print(f"The {suite} workloads run on {BACKENDS[backend].title}.{reason}")
        return backend

    def devices(self, text: str | None, backend: str) -> Devices:
        devices = choose_devices(text, self.platform, self.fingerprint, backend)
        if devices.notice:
            err.print(devices.notice)
        return devices

    @contextlib.contextmanager
    def working(self, when_idle: bool = False, gpu_index: int | None = None) -> Iterator[None]:
        if when_idle:
            lock.wait_until_idle(self.platform, gpu_index, self.deadline, err.print)
        at_rest = conditions.at_rest(self.platform, gpu_index)
        for flag in condition_flags(self.fingerprint.machine, at_rest):
            effect = "will not be ranked" if flag.excludes else "may be low"
            err.print(f"Warning: {flag.text}, so the results {effect}. {flag.remedy}")
        err.print(f"The framework's own messages go to {self.worker.log_file}")
        with self.platform.awake():
            yield


@contextlib.contextmanager
def prepared(
    platform: Platform,
    python: str | None,
    timeout_seconds: float,
    deadline: float = math.inf,
    wanted: Wanted | None = None,
) -> Iterator[Setup]:
    wanted = wanted or Wanted(DEFAULT_BACKEND)
    try:
        with (
            lock.MachineLock(deadline, err.print),
            TemporaryDirectory(prefix="macbench-") as scratch,
        ):
            interpreters = candidates(Path(scratch), python)
            interpreter = choose_interpreter(platform, interpreters, wanted)
            if interpreter is not interpreters[0]:
                err.print(f"The workers run in {Path(interpreter.python).parents[1]}")
            worker = Worker(platform, interpreter, _new_log(), timeout_seconds)
            yield Setup(
                platform, platform.fingerprint(interpreter.software), worker, deadline, wanted
            )
    except lock.OutOfTime as error:
        err.print(f"Nothing was measured. {error} Try later, or raise --time-limit.")
        raise typer.Exit(Exit.NOTHING_MEASURED) from error


def _new_log() -> Path:
    folder = paths.folder("logs")
    for old in sorted(folder.glob("*.log"))[:-KEPT_LOGS]:
        old.unlink(missing_ok=True)
    return folder / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.getpid()}.log"
