"""What every measuring command does first: check the set-up, take its turn, and warn."""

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
from macbench_agent.machine import conditions, doctor, fingerprint, lock
from macbench_agent.machine.interpreter import choose
from macbench_agent.measure import plan
from macbench_agent.measure.worker import Worker
from macbench_shared import paths
from macbench_shared.analysis.flags import condition_flags
from macbench_shared.contract.machine import Fingerprint
from macbench_shared.terminal import err

KEPT_LOGS = 50


@dataclass(frozen=True)
class Setup:
    found: Fingerprint
    worker: Worker
    backend: str
    # On the clock of `time.monotonic`.
    deadline: float

    def devices(self, text: str | None) -> plan.Devices:
        devices = plan.choose_devices(text, self.found, self.backend)
        if devices.notice:
            err.print(devices.notice)
            if card := doctor.unseen_card(self.found):
                err.print(f"{card.message} {card.remedy}")
        return devices

    @contextlib.contextmanager
    def working(self, when_idle: bool = False) -> Iterator[None]:
        if when_idle:
            lock.wait_until_idle(self.found.machine, self.deadline, err.print)
        for flag in condition_flags(self.found.machine, conditions.at_rest()):
            effect = "will not be ranked" if flag.excludes else "may be low"
            err.print(f"Warning: {flag.text}, so the results {effect}. {flag.remedy}")
        err.print(f"The framework's own messages go to {self.worker.log_file}")
        with conditions.awake():
            yield


@contextlib.contextmanager
def prepare(
    backend: str, python: str | None, timeout_seconds: float, deadline: float = math.inf
) -> Iterator[Setup]:
    try:
        with lock.alone(deadline, err.print), TemporaryDirectory(prefix="macbench-") as scratch:
            interpreter = choose(Path(scratch), python)
            found = fingerprint.take(interpreter.software)
            doctor.require(found, backend)
            yield Setup(found, Worker(interpreter, _new_log(), timeout_seconds), backend, deadline)
    except lock.OutOfTime as error:
        err.print(f"Nothing was measured. {error} Try later, or raise --time-limit.")
        raise typer.Exit(Exit.NOTHING_MEASURED) from error


def _new_log() -> Path:
    folder = paths.folder("logs")
    for old in sorted(folder.glob("*.log"))[:-KEPT_LOGS]:
        old.unlink(missing_ok=True)
    return folder / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.getpid()}.log"
