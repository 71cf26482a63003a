"""A comparison as a table for people, and as rows for programs."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from rich.console import RenderableType

from macbench_agent.reports.comparison import Pair
from macbench_shared.analysis.narrative import case_name, device_name, outcome_text
from macbench_shared.analysis.verdict import MAX_ADVISED_REPEATS
from macbench_shared.terminal import table


def row(pair: Pair) -> dict[str, Any]:
    """What `--json` prints."""
    before, after = (outcome_text(r) if r else "not measured" for r in (pair.before, pair.after))
    return pair.case.model_dump() | asdict(pair.verdict) | {"before": before, "after": after}


def describe(pairs: list[Pair], changed: list[str]) -> Iterator[RenderableType]:
    headers = ["workload", "device", "verdict", "batch", "before", "after", "ratio", "95% interval"]
    yield table(headers, map(_cells, pairs), left=3)
    for name, verdict in ((case_name(pair.case), pair.verdict) for pair in pairs):
        if verdict.repeats_needed:
            yield f"{name}: --repeat {verdict.repeats_needed} a side should settle it."
        elif verdict.verdict == "inconclusive" and verdict.ratio:
            yield f"{name}: too near 5% or too noisy for {MAX_ADVISED_REPEATS} repeats."
    changed = changed + [f"{case_name(p.case)}, {line}" for p in pairs for line in p.differences]
    yield "What changed:" if changed else "The fingerprints and conditions are the same."
    yield from (f"  {line}" for line in changed)


def _cells(pair: Pair) -> list[str]:
    case, verdict, sides = pair.case, pair.verdict, row(pair)
    return [
        *(case.workload, device_name(case), verdict.verdict, str(case.batch_size)),
        *(sides["before"], sides["after"], f"{verdict.ratio:.3f}" if verdict.ratio else ""),
        f"{verdict.low:.3f}–{verdict.high:.3f}" if verdict.low else "",
    ]
