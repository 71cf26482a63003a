"""Apple's chips by tier and generation: each against its like before it, and against mine."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

from macbench_aggregator.imports.published import Published
from macbench_aggregator.views import wording
from macbench_aggregator.views.filters import Filters
from macbench_aggregator.views.leaderboard import Source, Standing, standings
from macbench_shared.catalogue.hardware import APPLE_CHIPS, APPLE_TIERS, family_of, generation_order

REFERENCE_CARDS = 3


@dataclass(frozen=True)
class Generation(wording.Named):
    hardware: str
    vendor: str
    tier: str | None
    generation: str | None
    status: str
    speed: float | None
    unit: str
    lower_quartile: float | None
    upper_quartile: float | None
    machines: int
    provisional: bool
    gain_percent: float | None
    gain_over: str | None
    multiple: float | None
    backend: str
    framework: str
    established: bool

    SHOWN = ("hardware", "multiple", "speed", "gain", "gain_over", "machines", "software")

    @property
    def gain(self) -> str | None:
        return None if self.gain_percent is None else f"{self.gain_percent:+.0f}%"


def in_order(figures: list[Published]) -> list[Published]:
    """Published figures by vendor, tier and generation."""

    def place(figure: Published) -> tuple[object, ...]:
        family = family_of(figure.chip)
        return family.vendor, tier_order(family.tier), generation_order(family.generation)

    return sorted(figures, key=place)


def tier_order(tier: str | None) -> tuple[int, str]:
    return APPLE_TIERS.index(tier) if tier in APPLE_TIERS else len(APPLE_TIERS), tier or ""


def contenders(source: Source, filters: Filters) -> list[Standing]:
    return standings(source, filters.pinned().but(device=filters.device or "gpu"))


def generations(
    source: Source, filters: Filters, cards: list[str], baseline: str | None = None
) -> list[Generation]:
    """Apple's rows, then the cards named; else every card with a baseline, or a few without."""
    rows = contenders(source, filters)
    apple = [row for row in rows if row.vendor == "Apple" and row.generation]
    apple.sort(key=lambda r: (tier_order(r.tier), generation_order(r.generation), r.cores or 0))
    others = [row for row in rows if row.vendor != "Apple"]
    if cards:
        others = [row for row in others if row.hardware in (*cards, baseline)]
    elif not baseline:
        nvidia = (row for row in others if row.vendor == "NVIDIA" and row.speed)
        commonest = sorted(nvidia, key=lambda row: (not row.established, -row.machines))
        others = sorted(commonest[:REFERENCE_CARDS], key=lambda row: -(row.speed or 0))
    mine = [row for row in rows if row.hardware == baseline and row.speed]
    base = min(mine, key=lambda row: _release(row) or "", default=None)
    before = _predecessors(apple)
    shown = sorted(apple + others, key=lambda row: not row.established)
    return [_row(row, before.get(row), base) for row in shown]


def _predecessors(apple: list[Standing]) -> dict[Standing, Standing]:
    """The nearest earlier chip of the same tier and form; cut-down against cut-down."""
    lines: dict[object, dict[int, list[Standing]]] = defaultdict(lambda: defaultdict(list))
    for row in apple:
        letter, number = generation_order(row.generation)
        if row.speed:
            lines[letter, row.tier, row.form, _release(row)][number].append(row)
    found = {}
    for line in lines.values():
        earlier: dict[bool, Standing] = {}
        for older, newer in pairwise(sorted(line)):
            # They are in order of cores, so the largest of each kind stays.
            earlier = {_is_cut(row): row for row in line[older] if row.established} or earlier
            for row in line[newer]:
                if like := earlier.get(_is_cut(row)) or earlier.get(not _is_cut(row)):
                    found[row] = like
    return found


def _release(row: Standing) -> str | None:
    return wording.other_release(row.backend, row.framework)


def _is_cut(row: Standing) -> bool:
    chip = f"{row.generation} {row.tier}".removesuffix(" base")
    cpu_cores, gpu_cores = APPLE_CHIPS.get(chip, (0, (0,)))
    return (row.cores or 0) < (max(gpu_cores) if row.device == "gpu" else cpu_cores)


def _row(row: Standing, before: Standing | None, base: Standing | None) -> Generation:
    def times(other: Standing | None) -> float | None:
        return row.speed / other.speed if row.speed and other and other.speed else None

    gain = times(before)
    return Generation(
        hardware=row.hardware,
        vendor=row.vendor,
        tier=row.tier,
        generation=row.generation,
        status=row.status,
        speed=row.speed,
        unit=row.unit,
        lower_quartile=row.lower_quartile,
        upper_quartile=row.upper_quartile,
        machines=row.machines,
        provisional=row.provisional,
        gain_percent=gain and 100 * (gain - 1),
        gain_over=before.hardware if before else None,
        multiple=times(base),
        backend=row.backend,
        framework=row.framework,
        established=row.established,
    )
