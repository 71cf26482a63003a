"""Progress with the time remaining: a live line on a terminal, plain lines otherwise."""

import time
from collections.abc import Callable, Sequence
from types import TracebackType
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.text import Text

from macbench_agent.cli.display import duration
from macbench_agent.measure.forecast import Forecast
from macbench_agent.measure.worker import Event
from macbench_shared.analysis.narrative import case_name, outcome_text
from macbench_shared.contract.report import Case, Result

# What the worker is doing after each event.
_PHASES = {
    "cooling": "cooling down",
    "cooled": "starting",
    "built": "checking the arithmetic",
    "checked": "tracing",
    "traced": "warming up",
    "sampling": "measuring",
    "preparing": "preparing the data",
    "decoding": "preparing the data",
    "validating": "validating",
}


class Progress:
    """A run's observer."""

    def __init__(
        self,
        console: Console,
        forecast: Forecast,
        on_finished: Callable[[], object] = lambda: None,
        on_event: Callable[[Event], None] = lambda _: None,
    ) -> None:
        self._console, self._forecast = console, forecast
        self._on_finished, self._on_event = on_finished, on_event
        # Drawn only when the text changes: the agent must not compete with the worker.
        self._live = Live(console=console, auto_refresh=False, transient=True)
        self._title = self._phase = self._shown = ""
        self._ends = self._after = self._told = 0.0

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._live.stop()

    def starting(self, case: Case, ahead: Sequence[Case]) -> None:
        self._title = case_name(case) + (f", then {len(ahead)} more" if ahead else "")
        self._phase = "starting"
        self._ends = time.monotonic() + self._forecast.seconds(case)
        self._after = sum(map(self._forecast.seconds, ahead))
        if not self._console.is_terminal:
            self._console.print(f"Measuring {self._title}{self._left()}")

    def training(self, case: Case) -> None:
        self._title, self._phase = case_name(case), "starting"

    def heard(self, event: Event) -> None:
        kind = event["event"]
        self._phase = _PHASES.get(kind, self._phase)
        if kind == "candidate":
            self._console.print(f"  {event['text']}")
        elif kind == "training":
            self._phase = f"step {event['step']} of {event['of']}"
        elif kind == "downloading":
            self._phase = f"downloaded {event['bytes'] / 1e6:.0f} MB"
        self._on_event(event)
        line = f"{self._title}: {self._phase}{self._left()}"
        if self._console.is_terminal and line != self._shown:
            self._live.update(Text(line), refresh=True)
        elif kind == "downloading" and time.monotonic() - self._told > 5:
            self._told = time.monotonic()
            self._console.print(line)
        self._shown = line

    def finished(self, result: Result) -> None:
        self._console.print(f"{case_name(result.case)}: {outcome_text(result)}")
        self._on_finished()

    def _left(self) -> str:
        if not self._ends:
            return ""
        seconds = max(self._ends - time.monotonic(), 5) + self._after
        return f" (about {duration(5 * round(seconds / 5))} left)"
