"""Turns what the user asked for into cases, or says what is wrong before anything is measured."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product

from macbench_agent.measure import own_model
from macbench_agent.measure.devices import Wanted
from macbench_agent.measure.own_model import OwnModel
from macbench_shared.catalogue.language import DEFAULT_PRECISIONS
from macbench_shared.catalogue.workloads import (
    HEADLINE,
    QUICK,
    WORKLOADS,
    WorkloadSpec,
    find_workload,
)
from macbench_shared.contract.job import Custom, Precision
from macbench_shared.contract.machine import Gpu
from macbench_shared.contract.report import MAX_BATCH_SIZE, MAX_RESULTS, MAX_TRIALS, Case, Profile
from macbench_shared.errors import UserError

# The U-net's encoder shrinks an image 32 times, then loses 8 more pixels.
UNET_MIN_SIDE = 288
QUICK_LANGUAGE = ("smollm2-135m-lora", HEADLINE)
PROFILES: dict[str, tuple[Profile, ...]] = {
    "standard": ("standard",),
    "stock": ("stock",),
    "tuned": ("tuned",),
    "both": ("standard", "tuned"),
    "all": ("standard", "stock", "tuned"),
}
# In 16 bits, a language model holds its frozen weights so, and any other model mixes precisions.
_PRECISIONS: dict[str, dict[str, Precision]] = {
    "classic": {"float16": "mixed_float16", "bfloat16": "mixed_bfloat16"},
    "language": {"float32": "float32", "float16": "float16", "bfloat16": "bfloat16"},
}

Trained = WorkloadSpec | OwnModel


@dataclass(frozen=True)
class Request:
    """What the flags ask for. None, or nothing, is the default."""

    trained: Sequence[Trained]
    batch_sizes: Sequence[int] = ()
    sequence_length: int | None = None
    precision: str | None = None
    profile: str | None = None
    custom: Custom = field(default_factory=Custom)
    sustain_seconds: float | None = None

    def __post_init__(self) -> None:
        for each in self.trained:
            _check_changes(each, self.custom)
            longest = each.longest_sequence
            if longest and (self.sequence_length or 0) > longest:
                raise UserError(
                    f"{each.id} takes {longest} tokens at most. Lower --sequence-length."
                )
        if self.sequence_length and "language" not in self.suites:
            raise UserError("--sequence-length is for language models. Add --suite language.")

    @property
    def suites(self) -> list[str]:
        return list(dict.fromkeys(each.suite for each in self.trained))

    @property
    def own_model(self) -> OwnModel | None:
        return next((each for each in self.trained if isinstance(each, OwnModel)), None)

    def wanted(self, backend: str | None, device: str | None) -> Wanted:
        native = self.own_model.native_backend if self.own_model else None
        return Wanted(backend or native, self.suites, device)

    def cases(self, suite: str, backend: str, index: int | None, gpu: Gpu | None) -> Iterator[Case]:
        """One suite's, on the GPU at this place in the fingerprint, or on the CPU."""
        profiles = PROFILES[self.profile or "standard"]
        # There the framework's defaults are much faster than the standard settings.
        if self.profile is None and suite == "classic" and gpu and gpu.vendor == "nvidia":
            profiles = ("standard", "stock")
        device, precision = "gpu" if gpu else "cpu", self.precision
        if suite == "language":
            precision = precision or DEFAULT_PRECISIONS[device]
        for each in (each for each in self.trained if each.suite == suite):
            for size, profile in product(self.batch_sizes or [each.batch_size], profiles):
                yield Case(
                    workload=each.id,
                    workload_version=each.version,
                    device="gpu" if gpu else "cpu",
                    gpu_index=index,
                    backend=backend,
                    profile=profile,
                    batch_size=size,
                    sequence_length=each.sequence_length
                    and (self.sequence_length or each.sequence_length),
                    precision=_PRECISIONS[suite].get(precision or ""),
                    custom=None if self.custom == Custom() else self.custom,
                    native=isinstance(each, OwnModel) and each.native_backend is not None,
                    sustain_seconds=self.sustain_seconds,
                )


def choose(
    names: Sequence[str], suite: str | None, quick: bool, model: str | None
) -> list[Trained]:
    if model:
        if names or suite or quick:
            raise UserError("--model takes the place of workloads. Give it alone.")
        return [own_model.find(model)]
    ids = [part for name in names for part in name.split(",")]
    whole = [
        spec.id
        for spec in WORKLOADS.values()
        if suite in ("all", spec.suite) or (not suite and spec.suite == "classic")
        if not quick or spec.id in (*QUICK, *QUICK_LANGUAGE)
    ]
    return list(
        dict.fromkeys(map(find_workload, whole + ids if suite or quick or not ids else ids))
    )


def check_size(cases: Sequence[Case], repeat: int | None, limit_seconds: float) -> None:
    trials = len(cases) * (repeat or 1)
    if len(cases) > MAX_RESULTS or trials > MAX_TRIALS:
        raise UserError(
            f"That is {len(cases)} cases and {trials} trials; a report holds "
            f"{MAX_RESULTS} and {MAX_TRIALS}. Split it into several runs."
        )
    if any((case.sustain_seconds or 0) >= limit_seconds for case in cases):
        raise UserError("--sustain is longer than --time-limit allows. Change one of them.")


def continues(unfinished: Sequence[Case], asked: Sequence[Case], named: bool) -> bool:
    """A bare --resume takes up any run of the suite's workloads; named ones must cover the run."""
    if named:
        return set(unfinished) <= set(asked)
    return all(case.workload in WORKLOADS for case in unfinished)


def covers(measured: Sequence[Case], asked: Sequence[Case]) -> bool:
    """Whether a run stands for the one asked for: the same suites or own model, and back ends."""

    def kind(case: Case) -> tuple[object, ...]:
        spec = WORKLOADS.get(case.workload)
        return (
            spec.suite if spec else case.workload,
            case.backend,
            case.custom,
            case.sustain_seconds,
        )

    return set(map(kind, asked)) <= set(map(kind, measured))


def parse_time_limit(text: str | None) -> float:
    """In seconds. A bare number is minutes."""
    if text is None:
        return math.inf
    parts = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?(s|m|min|h)?", text.strip().lower())
    if not parts or not float(parts[1]):
        raise UserError(f"The time limit {text[:40]!r} is not a duration. Write 45s, 90m or 8h.")
    return float(parts[1]) * {"s": 1, "h": 3600}.get(parts[2], 60)


def parse_batch_sizes(text: str | None) -> list[int]:
    sizes = []
    for part in [] if text is None else text.split(","):
        if not re.fullmatch(r"\s*[0-9]{1,9}\s*", part) or not 0 < int(part) <= MAX_BATCH_SIZE:
            raise UserError(
                f"The batch size {part.strip()[:40]!r} is not a positive whole number up to "
                f"{MAX_BATCH_SIZE}. Write it like --batch-size 64 or --batch-size 32,64."
            )
        sizes.append(int(part))
    return list(dict.fromkeys(sizes))


def _check_changes(trained: Trained, custom: Custom) -> None:
    rate = custom.learning_rate
    if isinstance(trained, OwnModel):
        if custom != Custom():
            raise UserError(
                "--model takes the place of workloads and their changes. Give it alone."
            )
        return
    if rate is not None and not (math.isfinite(rate) and rate > 0):
        raise UserError(f"The learning rate {rate} is not a positive number. Try 0.001.")
    if custom.image_size and trained.data.kind == "tokens":
        raise UserError(f"{trained.id} has no images. Choose others with --workload.")
    if custom.classes and (trained.data.kind == "masks" or trained.suite == "language"):
        raise UserError(f"{trained.id} has no classes. Choose others with --workload.")
    side = custom.image_size
    if trained.data.kind == "masks" and side and (side % 32 or side < UNET_MIN_SIDE):
        raise UserError(
            f"{trained.id} needs an image size that is a multiple of 32, from {UNET_MIN_SIDE}."
        )
