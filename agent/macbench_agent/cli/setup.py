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
from macbench_agent.machine.interpreter import choose
from macbench_agent.machine.platforms import Platform
from macbench_agent.measure.devices import Devices, choose_devices
from macbench_agent.measure.worker import Worker
from macbench_shared import paths
from macbench_shared.analysis.flags import condition_flags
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

    def backend(self, asked: str, suite: str = "classic") -> str:
        doctor.require(self.fingerprint, asked, suite)
        return asked

    def devices(self, text: str | None, backend: str) -> Devices:
        devices = choose_devices(text, self.fingerprint, backend)
        if devices.notice:
            err.print(devices.notice)
            if self.platform.has_driverless_card():
                err.print(str(doctor.NO_DRIVER))
        return devices

    @contextlib.contextmanager
    def working(self, when_idle: bool = False) -> Iterator[None]:
        machine = self.fingerprint.machine
        if when_idle:
            lock.wait_until_idle(self.platform, machine, self.deadline, err.print)
        for flag in condition_flags(machine, conditions.at_rest(self.platform)):
            effect = "will not be ranked" if flag.excludes else "may be low"
            err.print(f"Warning: {flag.text}, so the results {effect}. {flag.remedy}")
        err.print(f"The framework's own messages go to {self.worker.log_file}")
        with self.platform.awake():
            yield


@contextlib.contextmanager
def prepared(
    platform: Platform, python: str | None, timeout_seconds: float, deadline: float = math.inf
) -> Iterator[Setup]:
    try:
        with (
            lock.MachineLock(deadline, err.print),
            TemporaryDirectory(prefix="macbench-") as scratch,
        ):
            interpreter = choose(Path(scratch), python)
            worker = Worker(platform, interpreter, _new_log(), timeout_seconds)
            yield Setup(platform, platform.fingerprint(interpreter.software), worker, deadline)
    except lock.OutOfTime as error:
        err.print(f"Nothing was measured. {error} Try later, or raise --time-limit.")
        raise typer.Exit(Exit.NOTHING_MEASURED) from error


def _new_log() -> Path:
    folder = paths.folder("logs")
    for old in sorted(folder.glob("*.log"))[:-KEPT_LOGS]:
        old.unlink(missing_ok=True)
    return folder / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.getpid()}.log"
