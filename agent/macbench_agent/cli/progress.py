"""The terminal as a listener: one live line, or plain lines where there is no terminal."""

import contextlib
import sys
import time
from collections.abc import Sequence
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.prompt import Confirm
from rich.text import Text

from macbench_agent.measure.listener import Listener
from macbench_shared.analysis.narrative import case_name, duration, outcome_text, short_name
from macbench_shared.catalogue.case import Case
from macbench_shared.contract import events
from macbench_shared.contract.report import Result

# What the worker is doing after each kind of event.
_PHASES: dict[type, str] = {
    events.Built: "checking the arithmetic",
    events.Checked: "taking the first step",
    events.FirstStep: "warming up",
    events.SamplingStarted: "measuring",
}
# Without a terminal, what a worker says of its activity is printed no more often than this.
ACTIVITY_SECONDS = 5


class Progress(Listener):
    def __init__(self, console: Console) -> None:
        self._console = console
        # It is redrawn only when its text changes, so that it does not compete with the worker.
        self._live = Live(console=console, auto_refresh=False, transient=True)
        self._cases: list[Case] = []
        self._announced: set[Case] = set()
        self._title, self._phase, self._shown = "Preparing", "starting", ""
        self._ends: float | None = None
        self._activity_printed = time.monotonic()

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        # The terminal may have been closed.
        with contextlib.suppress(OSError):
            self._live.stop()

    def notice(self, text: str) -> None:
        self._console.print(text)

    def confirm(self, question: str) -> bool:
        if not (self._console.is_terminal and sys.stdin and sys.stdin.isatty()):
            return False
        self._live.stop()
        try:
            return Confirm.ask(Text(question), console=self._console, default=True)
        except EOFError:
            return False
        finally:
            self._live.start()

    def planned(self, cases: Sequence[Case]) -> None:
        self._cases = list(cases)

    def trial_started(self, case: Case, seconds_left: float | None) -> None:
        if case not in self._cases:
            self._cases.append(case)
        self._title, self._phase = short_name(case, self._cases), "starting"
        self._ends = seconds_left and time.monotonic() + seconds_left
        if not self._console.is_terminal and case not in self._announced:
            self._console.print(f"Measuring {case_name(case)}{self._time_left()}")
        self._announced.add(case)

    def worker_event(self, event: events.Event | None) -> None:
        is_activity = isinstance(event, events.Activity)
        if isinstance(event, events.Activity):
            self._phase = event.text
        self._phase = _PHASES.get(type(event), self._phase)
        line = f"{self._title}: {self._phase}{self._time_left()}"
        if self._console.is_terminal and line != self._shown:
            self._live.update(Text(line), refresh=True)
        elif is_activity and time.monotonic() - self._activity_printed > ACTIVITY_SECONDS:
            self._activity_printed = time.monotonic()
            self._console.print(line)
        self._shown = line

    def trial_finished(self, result: Result) -> None:
        if not self._console.is_terminal:
            trial = f", trial {len(result.trials)}" if len(result.trials) > 1 else ""
            name = short_name(result.case, self._cases)
            self._console.print(f"  {name}{trial}: {outcome_text(result)}")

    def _time_left(self) -> str:
        if not self._ends:
            return ""
        seconds = max(self._ends - time.monotonic(), 5)
        return f" (about {duration(5 * round(seconds / 5))} left)"
