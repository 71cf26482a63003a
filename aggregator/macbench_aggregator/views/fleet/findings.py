"""One thing that is wrong with one machine."""

from dataclasses import dataclass
from datetime import datetime

from macbench_aggregator.views.fleet.timeline import Entry

# Worst first.
TROUBLES = (
    *("incorrect", "lost_gpu", "failing", "slower", "silent"),
    *("held", "not_counted", "wrong_clock", "lagging", "waiting"),
)


@dataclass(frozen=True)
class Finding:
    # One of TROUBLES.
    trouble: str
    problem: str
    causes: list[str]
    since: datetime
    # The latest report that shows it.
    entry: Entry
    # These three where it is of one case, and the ratio where it is of speed.
    hardware: str | None = None
    gpu_index: int | None = None
    case: str | None = None
    ratio: float = 0.0

    @property
    def severity(self) -> tuple[int, float, datetime, str]:
        return TROUBLES.index(self.trouble), self.ratio, self.since, self.problem
