"""A line is one machine's speed at one piece of work, night after night, with whatever software."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from macbench_aggregator.store.database import Cursor
from macbench_aggregator.views.fleet import slowdowns

# A line's speed now is the best of these last nights, unless it has slowed down.
RECENT_NIGHTS = 3

_NIGHTS = """
SELECT hash(machine, lineage, gpu_index) AS line, machine, position, series,
    coalesce(gpu_index, -1) AS gpu_index, coalesce(memory_gb, 0) AS memory_gb,
    ln(speed) AS speed, timings
FROM results JOIN series USING (series) JOIN timeline ON report = number
WHERE visible AND status = 'ok' AND place IS NOT NULL
"""


@dataclass(slots=True)
class Line:
    # These three are of its last night.
    series: int
    gpu_index: int | None
    memory_gb: int | None
    # Of each night: its report's index in the timeline, and the logarithm of its speed.
    positions: NDArray[np.int64]
    speeds: NDArray[np.float64]
    # As logarithms: its speed now, and its noise between nights.
    level: float
    deviation: float
    slowdown: slowdowns.Slowdown | None

    @property
    def last(self) -> int:
        return int(self.positions[-1])


def read(db: Cursor) -> Iterator[Line]:
    """Lines with the same number of nights make a matrix, and are judged together."""
    columns = _nights(db)
    _, starts, counts = np.unique(columns["line"], return_index=True, return_counts=True)
    _, owner, owned = np.unique(columns["machine"][starts], return_inverse=True, return_counts=True)
    alike = [counts == count for count in np.unique(counts)]
    blocks = [starts[rows, None] + np.arange(counts[rows][0]) for rows in alike]
    noises = [slowdowns.noise(columns["speed"][block]) for block in blocks]
    # One line's few nights can look calm by chance, so the group's usual noise is the least.
    usual = median([noise for block in noises for noise in block.tolist() if noise] or [0.0])
    for rows, block, own in zip(alike, blocks, noises, strict=True):
        speeds, positions = columns["speed"][block], columns["position"][block]
        deviations = np.maximum(own, max(usual, slowdowns.ASSUMED_NOISE / block.shape[1] ** 0.5))
        slow = {each.row: each for each in slowdowns.find(speeds, deviations, owned[owner[rows]])}
        levels = speeds[:, -RECENT_NIGHTS:].max(axis=1).tolist()
        series, gpu_indexes, sizes = (
            columns[name][block[:, -1]].tolist() for name in ("series", "gpu_index", "memory_gb")
        )
        for row, deviation in enumerate(deviations.tolist()):
            yield Line(
                series=series[row],
                gpu_index=None if gpu_indexes[row] < 0 else gpu_indexes[row],
                memory_gb=sizes[row] or None,
                positions=positions[row],
                speeds=speeds[row],
                level=slow[row].now if row in slow else levels[row],
                deviation=deviation,
                slowdown=slow.get(row),
            )


def _nights(db: Cursor) -> dict[str, NDArray[Any]]:
    """The columns of every speed, line after line, each oldest first."""
    columns = {name: np.asarray(each) for name, each in db.sql(_NIGHTS).fetchnumpy().items()}
    order = np.lexsort((columns["position"], columns["line"]))
    # A resumed run's report repeats the trials of the interrupted one.
    lines, timings = columns["line"][order], columns["timings"][order]
    repeated = np.flatnonzero((lines[1:] == lines[:-1]) & (timings[1:] == timings[:-1]))
    order = np.delete(order, repeated)
    return {name: column[order] for name, column in columns.items()}
