"""Runs one worker process to its end, and turns whatever happens into a trial."""

import contextlib
import json
import math
import signal
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import psutil

from macbench_agent.machine import variables
from macbench_agent.machine.conditions import Watch
from macbench_agent.machine.interpreter import Interpreter
from macbench_agent.machine.platforms import Platform
from macbench_agent.machine.platforms.nvidia import Card
from macbench_agent.machine.redaction import redact
from macbench_shared.analysis.flags import HEAVY_SWAP_BYTES
from macbench_shared.catalogue.failures import symptom_in
from macbench_shared.contract.job import MAX_SAMPLES, Job
from macbench_shared.contract.machine import GIB
from macbench_shared.contract.record import MAX_DETAIL_LENGTH, printable
from macbench_shared.contract.report import Check, Status, Trial

Event = dict[str, Any]

LOOK_SECONDS = 0.25
# A worker whose steps are slow may be silent for this many of them.
PATIENCE_STEPS = 5
STOP_SWAP_BYTES = 2 * HEAVY_SWAP_BYTES
# Before sampling, a full machine pages idle programs out to make room. Only when swap has grown by
# this share of its memory, and by this much, is that taken for a spiral.
SPIRAL_MEMORY_SHARE = 0.5
MIN_SPIRAL_BYTES = 4 * GIB


@dataclass
class Outcome:
    """What a worker has said so far, and how it ended."""

    status: Status | None = None
    detail: str | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    # What is wrong with the user's own file, unredacted: it is for the terminal alone.
    mistake: str | None = None
    warmup: list[tuple[int, float]] = field(default_factory=list)
    samples: list[tuple[int, float]] = field(default_factory=list)

    def take(self, event: Event) -> None:
        if event["event"] in ("warmup", "sample"):
            series = self.warmup if event["event"] == "warmup" else self.samples
            series.append((event["steps"], round(event["seconds"], 6)))
        elif event["event"] == "failed":
            self.end(event["status"], event["detail"])
            self.mistake = event["detail"] if event.get("mistake") else None
        elif event["event"] == "done":
            self.status = self.status or "ok"
        else:
            self.facts |= {name: value for name, value in event.items() if value is not None}

    def end(self, status: Status, detail: str) -> None:
        self.status, self.detail = status, printable(redact(detail[:5000]), MAX_DETAIL_LENGTH)

    def trial(self) -> Trial:
        fields = {name: self.facts[name] for name in Trial.model_fields if name in self.facts}
        if "check" in fields:
            fields["check"] = Check(**fields["check"])
        fields |= {name: tuple(value) for name, value in fields.items() if type(value) is list}
        return Trial(**fields, warmup=tuple(self.warmup), samples=tuple(self.samples))


@dataclass(frozen=True)
class Worker:
    platform: Platform
    interpreter: Interpreter
    log_file: Path
    timeout_seconds: float

    def run(
        self,
        job: Job,
        card: Card | None = None,
        listen: Callable[[Event], None] = lambda _: None,
        deadline: float = math.inf,
    ) -> Outcome:
        """The deadline is on the clock of `time.monotonic`."""
        job_file, events_file = (self.interpreter.scratch / name for name in ("job", "events"))
        job_file.write_text(job.to_json(), encoding="utf-8")
        events_file.write_bytes(b"")
        environment = self.interpreter.environment(own_model=bool(job.model))
        watch, started = Watch(self.platform, job.device, card), time.monotonic()
        with (
            contextlib.closing(watch),
            self.log_file.open("ab", buffering=0) as log,
            self.log_file.open("rb") as native,
            events_file.open("rb") as events,
        ):
            log.write(f"\n=== {job.to_json()}\n".encode())
            native.seek(0, 2)
            # In a session of its own, the worker does not get the terminal's Ctrl-C; we end it.
            worker = psutil.Popen(
                [
                    *self.interpreter.command("macbench_workloads.worker"),
                    str(job_file),
                    str(events_file),
                ],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=environment | self.platform.worker_variables(card),
                start_new_session=True,
            )
            try:
                outcome = self._follow(job, worker, events, native, watch, listen, deadline)
            finally:
                _kill(worker)
        peak = watch.peak_footprint_bytes or outcome.facts.get("peak_memory_bytes")
        outcome.facts["peak_memory_bytes"] = peak or watch.peak_resident_bytes
        outcome.facts["variables"] = variables.recorded(environment)
        outcome.facts["swap_since_start_bytes"] = watch.swap_since_start_bytes
        outcome.facts["conditions"] = watch.conditions()
        outcome.facts["duration_seconds"] = time.monotonic() - started
        return outcome

    def _follow(
        self,
        job: Job,
        worker: psutil.Popen,
        events: IO[bytes],
        native: IO[bytes],
        watch: Watch,
        listen: Callable[[Event], None],
        deadline: float,
    ) -> Outcome:
        outcome, printed = Outcome(), ""
        # Counted in looks, so that time spent asleep is not taken for a hang.
        silence = longest_silence = 0.0
        # A sustained run stretches its samples, so that they are no more than a report holds.
        stretch = 2 * job.budget.sampling_seconds / MAX_SAMPLES if job.budget.sustain else 0
        while outcome.status is None:
            time.sleep(LOOK_SECONDS)
            silence += LOOK_SECONDS
            exit_code = worker.poll()
            for event in _whole_lines(events):
                longest_silence, silence = max(longest_silence, silence), 0.0
                outcome.take(event)
                if event["event"] == "sampling":
                    watch.begin_sampling()
                elif event["event"] == "measured":
                    watch.end_sampling()
                listen(event)
            watch.look(worker)
            listen({"event": "tick"})
            printed = printed[-2000:] + native.read().decode(errors="replace")
            if (symptom := symptom_in(printed)) and symptom.fatal:
                outcome.end(symptom.status, symptom.detail)
            elif outcome.status:
                break
            elif exit_code is not None:
                outcome.end(*_death(exit_code, printed))
            elif spiral := self._spiral(watch):
                outcome.end("swapping", spiral)
            elif time.monotonic() > deadline:
                outcome.end("interrupted", "The time was up.")
            elif silence > max(self.timeout_seconds + stretch, PATIENCE_STEPS * longest_silence):
                outcome.end("timed_out", f"No progress for {silence:.0f} s.")
        return outcome

    def _spiral(self, watch: Watch) -> str | None:
        """Why the worker must be stopped to keep the machine usable, if it must."""
        memory = self.platform.fingerprint().machine.memory_bytes or 0
        most = max(SPIRAL_MEMORY_SHARE * memory, MIN_SPIRAL_BYTES)
        if watch.swap_while_sampling_bytes > STOP_SWAP_BYTES or watch.swap_since_start_bytes > most:
            return f"Stopped when swap had grown by {watch.swap_since_start_bytes / GIB:.1f} GB."
        # Such a worker can page in and out for ever, with the swap no longer growing.
        if memory and (watch.peak_footprint_bytes or 0) > memory:
            return f"Stopped when it needed more than the machine's {memory / GIB:.0f} GB."
        return None


def _whole_lines(events: IO[bytes]) -> list[Event]:
    """The events that have been written to their end since the last look."""
    whole, _, part = events.read().rpartition(b"\n")
    events.seek(-len(part), 1)
    return [json.loads(line) for line in whole.splitlines()]


def _death(exit_code: int, printed: str) -> tuple[Status, str]:
    if exit_code == -9:
        return "out_of_memory", "The system killed the worker, as it does when memory runs out."
    if symptom := symptom_in(printed):
        return symptom.status, symptom.detail
    how = signal.strsignal(-exit_code) if exit_code < 0 else f"exit code {exit_code}"
    last_words = printed.strip().rpartition("\n")[2]
    return "crashed", f"The worker died ({how}). {last_words}"


def _kill(worker: psutil.Popen) -> None:
    family: list[psutil.Process] = [worker]
    with contextlib.suppress(psutil.Error):
        family += worker.children(recursive=True)
    for process in family:
        with contextlib.suppress(psutil.Error):
            process.kill()
    worker.communicate()
