"""What one worker process said, and how it ended."""

from dataclasses import dataclass, field
from statistics import median
from typing import TypeVar

from macbench_agent.machine.redaction import redact
from macbench_shared.catalogue.settings import Settings
from macbench_shared.contract import events
from macbench_shared.contract.events import Event
from macbench_shared.contract.record import MAX_DETAIL_LENGTH, printable
from macbench_shared.contract.report import Conditions, Status, Trial

AnEvent = TypeVar("AnEvent", bound=Event)


@dataclass(frozen=True)
class ProcessFacts:
    """What the agent saw of the process from outside."""

    duration_seconds: float
    conditions: Conditions = field(default_factory=Conditions)
    peak_footprint_bytes: int | None = None
    peak_resident_bytes: int | None = None
    variables: dict[str, str] = field(default_factory=dict)


@dataclass
class Outcome:
    # None while the worker is running.
    status: Status | None = None
    detail: str | None = None
    # Text that may come from a user's code. It is for the terminal, and never enters a report.
    explanation: str | None = None
    is_users_mistake: bool = False
    estimated_memory_bytes: int | None = None
    # None if no worker was started.
    process: ProcessFacts | None = None
    said: list[Event] = field(default_factory=list)
    warmup: list[tuple[int, float]] = field(default_factory=list)
    samples: list[tuple[int, float]] = field(default_factory=list)

    def take(self, event: Event) -> None:
        match event:
            case events.Timed(phase, steps, seconds):
                series = self.warmup if phase == "warmup" else self.samples
                series.append((steps, round(seconds, 6)))
            case events.Failed():
                self.end(event.status, event.detail, event.explanation)
                self.is_users_mistake = event.is_users_mistake
            case events.Done():
                self.status = self.status or "ok"
            case events.Activity():
                pass
            case _:
                self.said.append(event)

    def last(self, kind: type[AnEvent]) -> AnEvent | None:
        return next((event for event in reversed(self.said) if isinstance(event, kind)), None)

    def end(self, status: Status, detail: str, explanation: str | None = None) -> None:
        self.status, self.explanation = status, explanation
        self.detail = printable(redact(detail[:5000]), MAX_DETAIL_LENGTH)

    @property
    def step_seconds(self) -> float | None:
        """A rough trial may have had time only to warm up."""
        timed = self.samples or self.warmup[-1:]
        if self.status != "ok" or not timed:
            return None
        return median(seconds / steps for steps, seconds in timed)

    def settings(self, asked: Settings) -> Settings:
        """As they turned out. A framework's defaults, or a user's file, may differ from `asked`."""
        first_step = self.last(events.FirstStep)
        return first_step.settings if first_step else asked

    def trial(self) -> Trial:
        assert self.process
        built, checked = self.last(events.Built), self.last(events.Checked)
        first_step = self.last(events.FirstStep)
        measured = self.last(events.Measured) or events.Measured()
        return Trial(
            duration_seconds=self.process.duration_seconds,
            startup_seconds=built.startup_seconds if built else None,
            check=checked.check if checked else None,
            check_seconds=checked.seconds if checked else None,
            first_step_seconds=first_step.seconds if first_step else None,
            ran_on=first_step.ran_on if first_step else None,
            cpu_operations=first_step.cpu_operations if first_step else None,
            warmup=tuple(self.warmup),
            samples=tuple(self.samples),
            losses=measured.losses,
            peak_memory_bytes=self.process.peak_footprint_bytes
            or measured.peak_memory_bytes
            or self.process.peak_resident_bytes,
            peak_device_memory_bytes=measured.peak_device_memory_bytes,
            conditions=self.process.conditions,
        )
