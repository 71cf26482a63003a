"""How long would my fine-tune take on each measured machine, and does it fit? Never a rank."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Annotated, Literal, cast

from pydantic import BaseModel, ConfigDict, Field

from macbench_aggregator.ranking.medians import Figures, Medians
from macbench_aggregator.views import wording
from macbench_aggregator.views.filters import Filters, Text
from macbench_shared.analysis.comparable import is_suite_release
from macbench_shared.analysis.estimate import Measurement, TooFar, duration, read_tokens
from macbench_shared.analysis.summary import rounded
from macbench_shared.catalogue.case import (
    MAX_BATCH_SIZE,
    MAX_SEQUENCE_LENGTH,
    Device,
    Parameters,
    Recipe,
)
from macbench_shared.catalogue.hardware import family_of
from macbench_shared.catalogue.language import (
    CONFIGS,
    DEFAULT_PRECISIONS,
    Decoder,
    Finetune,
    LanguagePrecision,
    read_config,
)
from macbench_shared.catalogue.settings import Precision
from macbench_shared.catalogue.workloads import HEADLINE, LANGUAGE
from macbench_shared.contract.machine import GIB
from macbench_shared.errors import UserError

CAVEAT = (
    "An estimate, not a measurement: it scales the speed measured on other shapes by a count of "
    "arithmetic, and leaves out loading data, evaluation and saving."
)
DEFAULT_MODEL = HEADLINE.removesuffix("-lora")
# Where the system shares the memory, training gets about this much of it. Metal's own limit is
# two thirds to three quarters.
SHARED_MEMORY_SHARE = 0.7
# The commonest sizes of one hardware that get a row, so that invented ones cannot fill the table.
MAX_MEMORY_SIZES = 6
# Of the measurements behind an estimate. A sweep leaves dozens, and far ones count for little.
MAX_NAMED = 3


class Question(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    model: Annotated[Text, Field(description=f"One of {', '.join(CONFIGS)}")] = DEFAULT_MODEL
    training: Literal["lora", "full"] = "lora"
    tokens: Annotated[Text, Field(description="Of all epochs together, such as 50M")] = "10M"
    batch_size: Annotated[int, Field(ge=1, le=MAX_BATCH_SIZE)] = 1
    sequence_length: Annotated[int, Field(ge=2, le=MAX_SEQUENCE_LENGTH)] = 1024
    precision: LanguagePrecision | None = Field(default=None, description="Else the usual one")
    device: Device | None = None

    def finetune(self, config: str | bytes | None = None) -> Finetune:
        """Of the model in `config`, if there is one."""
        name = self.model.strip().lower().removesuffix("-lora")
        if config is None and name not in CONFIGS:
            raise UserError(
                f"Unknown model. Choose from {', '.join(CONFIGS)}, or give its config.json."
            )
        decoder = Decoder.from_config(CONFIGS[name] if config is None else read_config(config))
        if decoder.positions and self.sequence_length > decoder.positions:
            raise UserError(
                f"This model takes {decoder.positions:,} tokens at most. Lower the sequence length."
            )
        precision = self.precision or DEFAULT_PRECISIONS[self.device or "gpu"]
        recipe = Recipe(training=self.training).over(Recipe())
        return Finetune(decoder, recipe, self.batch_size, self.sequence_length, precision)


@dataclass(frozen=True)
class Estimate:
    hardware: str | None
    memory_gb: int | None
    device: str
    backend: str
    precision: str
    needed_gb: float
    fits: bool | None
    checkpointing: bool
    low_hours: float | None = None
    estimated_hours: float | None = None
    high_hours: float | None = None
    rests_on: str | None = None
    note: str | None = None

    SHOWN = ("hardware", "memory_gb", "hours", "needed_gb", "how", "rests_on", "note")
    CONTEXT = ("precision",)

    @property
    def hours(self) -> str:
        if self.low_hours and self.high_hours:
            return f"{rounded(self.low_hours, 2)}–{rounded(self.high_hours, 2)}"
        return wording.DOES_NOT_FIT if self.fits is False else "declined"

    @property
    def how(self) -> str:
        software = str(wording.software(self.backend, None))
        return f"{software}, with checkpointing" if self.checkpointing else software


def needs(wanted: Finetune) -> list[str]:
    """The answer that takes no measurement."""

    def sizes(backend: str, vendor: str) -> str:
        plain, least = (
            rounded(each.needed_bytes(backend, vendor) / GIB, 2) for each in _ways(wanted)
        )
        return f"{plain} GB, or {least} GB with gradient checkpointing"

    return [
        f"{wanted.decoder.parameters:,} parameters, {wanted.trained_parameters:,} of them trained.",
        f"In {wanted.precision}, PyTorch on an NVIDIA card needs about {sizes('torch', 'nvidia')}.",
        f"MLX on a Mac needs about {sizes('mlx', 'apple')}; it may use about "
        f"{SHARED_MEMORY_SHARE:.0%} of the Mac's memory.",
    ]


def estimates(medians: Medians, question: Question, wanted: Finetune) -> list[Estimate]:
    """A row for each hardware and size of memory, by name, on the back end that serves it best."""
    tokens = read_tokens(question.tokens)
    filters = Filters(
        device=question.device,
        profile="standard",
        precision=question.precision or "usual",
        framework="all",
    )
    measured: dict[tuple[bool, bool, str], dict[str, list[Figures]]] = defaultdict(dict)
    for spec in LANGUAGE.values():
        for figures in medians.of(spec.id):
            if figures.median and filters.admits(series := figures.series):
                place = (not figures.established, series.device != "gpu", series.hardware)
                measured[place].setdefault(series.backend, []).append(figures)
    rows = []
    for _, by_backend in sorted(measured.items()):
        usable = [_ranked_if_any(found) for found in by_backend.values()]
        sizes: Counter[int | None] = Counter()
        for found in usable:
            for figures in found:
                sizes.update(figures.ran)
        for size in sorted(dict(sizes.most_common(MAX_MEMORY_SIZES)), key=lambda gb: gb or 0):
            options = [_estimate(wanted, tokens, found, size) for found in usable]
            rows.append(min(options, key=_preference))
    return rows or [_unmeasured(wanted, question.device or "gpu")]


def _ranked_if_any(found: list[Figures]) -> list[Figures]:
    """Another release serves only where the ranked one has not been measured."""
    ranked = [f for f in found if is_suite_release(f.series.backend, f.series.framework)]
    return ranked or found


def _estimate(wanted: Finetune, tokens: int, found: list[Figures], size: int | None) -> Estimate:
    series = found[0].series
    vendor = family_of(series.chip).vendor.lower() if series.device == "gpu" else None
    room = size and size * GIB * (SHARED_MEMORY_SHARE if vendor in (None, "apple") else 1)
    measured = [_measurement(figures) for figures in found]
    # Whatever the formula says, what has run in so much memory fits.
    has_run = [
        each.finetune
        for each, figures in zip(measured, found, strict=True)
        if any(ran and size and ran <= size for ran in figures.ran)
    ]
    for way in _ways(replace(wanted, precision=str(series.precision))):
        needed = way.needed_bytes(series.backend, vendor)
        fits = (needed <= room or way in has_run) if room else None
        if fits is not False:
            break
    row = Estimate(
        series.hardware,
        size,
        series.device,
        series.backend,
        way.precision,
        needed / GIB,
        fits,
        bool(way.recipe.checkpointing),
        note=None if found[0].established else "Only one sender has reported this hardware.",
    )
    if fits is False:
        return row
    try:
        time = duration(way, tokens, measured)
    except TooFar as reason:
        return replace(row, note=str(reason))
    names = [each.name for each in time.basis]
    if len(names) > MAX_NAMED:
        names[MAX_NAMED:] = [f"and {len(names) - MAX_NAMED} farther"]
    return replace(
        row,
        low_hours=time.low_hours,
        estimated_hours=time.hours,
        high_hours=time.high_hours,
        rests_on="; ".join(names),
    )


def _ways(wanted: Finetune) -> tuple[Finetune, Finetune]:
    """Checkpointing costs time, so it is for when the plain way does not fit."""
    return wanted, replace(wanted, recipe=replace(wanted.recipe, checkpointing=True))


def _measurement(figures: Figures) -> Measurement:
    series, spec = figures.series, LANGUAGE[figures.series.workload]
    finetune = spec.finetune(
        Parameters(
            batch_size=series.batch_size,
            sequence_length=series.sequence_length,
            precision=cast(Precision, series.precision),
        )
    )
    low, median, high = (
        wording.in_unit(series, speed) or 0
        for speed in (figures.lower_quartile, figures.median, figures.upper_quartile)
    )
    shape = f"{finetune.batch_size} × {finetune.sequence_length}"
    if release := wording.other_release(series.backend, series.framework):
        shape += f" with {release}"
    name = f"{spec.id} at {shape} ({wording.count_machines(figures.machines)})"
    return Measurement(name, finetune, (low, median, high))


def _preference(row: Estimate) -> tuple[bool, bool, float]:
    return row.fits is False, row.estimated_hours is None, row.estimated_hours or row.needed_gb


def _unmeasured(wanted: Finetune, device: str) -> Estimate:
    needed = wanted.needed_bytes("torch", "nvidia" if device == "gpu" else None)
    note = "Nothing like it has been measured here. Run `macbench-agent submit --suite language`."
    return Estimate(
        None, None, device, "torch", wanted.precision, needed / GIB, None, False, note=note
    )
