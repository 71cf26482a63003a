"""Apple's chips by tier and generation, each against its like in the generation before."""

from dataclasses import dataclass

from macbench_aggregator.views.filters import Filters
from macbench_aggregator.views.leaderboard import Source, Standing, standings, unit_of
from macbench_shared.catalogue.hardware import APPLE_CHIPS, APPLE_TIERS, generation_order

REFERENCE_CARDS = 3


@dataclass(frozen=True)
class Generation:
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


def tier_order(tier: str | None) -> tuple[int, str]:
    return APPLE_TIERS.index(tier) if tier in APPLE_TIERS else len(APPLE_TIERS), tier or ""


def generations(source: Source, filters: Filters, cards: list[str]) -> list[Generation]:
    """Apple's rows, then the NVIDIA cards named, or else those with the most machines."""
    rows = standings(
        source, filters.pinned().model_copy(update={"device": filters.device or "gpu"})
    )
    apple = [row for row in rows if row.vendor == "Apple" and row.generation]
    apple.sort(key=lambda r: (tier_order(r.tier), generation_order(r.generation), r.cores or 0))
    nvidia = [row for row in rows if row.vendor == "NVIDIA" and row.speed]
    commonest = sorted(nvidia, key=lambda row: -row.machines)[:REFERENCE_CARDS]
    references = [row for row in nvidia if (row.hardware in cards if cards else row in commonest)]
    return [_row(row, _predecessor(row, apple)) for row in apple + references]


def _predecessor(row: Standing, apple: list[Standing]) -> Standing | None:
    """The nearest earlier chip of the same tier and form; cut-down against cut-down."""
    line, number = generation_order(row.generation)
    earlier = [
        other
        for other in apple
        if other.speed
        and (other.tier, other.form, other.framework) == (row.tier, row.form, row.framework)
        and (line, 0) < generation_order(other.generation) < (line, number)
    ]
    return max(
        earlier,
        key=lambda o: (generation_order(o.generation), _is_cut(o) == _is_cut(row), o.cores or 0),
        default=None,
    )


def _is_cut(row: Standing) -> bool:
    chip = f"{row.generation} {row.tier}".removesuffix(" base")
    cpu_cores, gpu_cores = APPLE_CHIPS.get(chip, (0, (0,)))
    return (row.cores or 0) < (max(gpu_cores) if row.device == "gpu" else cpu_cores)


def _row(row: Standing, before: Standing | None) -> Generation:
    gain = 100 * (row.speed / before.speed - 1) if before and before.speed and row.speed else None
    return Generation(
        hardware=row.hardware,
        vendor=row.vendor,
        tier=row.tier,
        generation=row.generation,
        status=row.status,
        speed=row.speed,
        unit=unit_of(row.workload),
        lower_quartile=row.lower_quartile,
        upper_quartile=row.upper_quartile,
        machines=row.machines,
        provisional=row.provisional,
        gain_percent=gain,
        gain_over=before.hardware if before and gain is not None else None,
    )
