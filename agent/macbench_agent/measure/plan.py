"""Turns what the user asked for into cases, or says what is wrong before anything is measured."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Literal

from macbench_agent.measure.devices import Devices
from macbench_shared.catalogue.backends import DEFAULT_BACKEND
from macbench_shared.catalogue.workloads import QUICK, WORKLOADS, WorkloadSpec, find_workload
from macbench_shared.contract.job import Custom
from macbench_shared.contract.report import (
    MAX_BATCH_SIZE,
    MAX_RESULTS,
    MAX_TRIALS,
    Backend,
    Case,
    Profile,
)
from macbench_shared.errors import UserError

# The U-net's encoder shrinks an image 32 times, then loses 8 more pixels.
UNET_MIN_SIDE = 288
OWN_MODEL_BATCH_SIZE = 32


@dataclass(frozen=True)
class OwnModel:
    """What stands in for a workload's spec when the model is the user's."""

    id: str
    batch_size: int
    version: int = 1


@dataclass(frozen=True)
class Chosen:
    subjects: Sequence[WorkloadSpec | OwnModel]
    custom: Custom | None = None
    # Where the worker finds a user's own model.
    model: str | None = None


def choose(names: Sequence[str], quick: bool, model: str | None, custom: Custom) -> Chosen:
    if model:
        if names or quick or custom != Custom():
            raise UserError(
                "--model takes the place of workloads and their changes. Give it alone."
            )
        return _own_model(model)
    ids = [*(QUICK if quick else ()), *(part for name in names for part in name.split(","))]
    workloads = list(dict.fromkeys(map(find_workload, ids or WORKLOADS)))
    return Chosen(workloads, check_custom(custom, workloads))


def continues(unfinished: Sequence[Case], asked: Sequence[Case], named: bool) -> bool:
    """A bare --resume takes up any run of the suite's workloads; named ones must cover the run."""
    if named:
        return set(unfinished) <= set(asked)
    return all(case.workload in WORKLOADS for case in unfinished)


def _own_model(text: str) -> Chosen:
    """Its name in the report holds no path."""
    name, _, function = text.rpartition(":")
    if not (name and function.isidentifier()):
        raise UserError(f"--model {text[:100]!r} is not FILE.py:FUNCTION, such as net.py:build.")
    file = Path(name).expanduser().absolute()
    if not file.is_file():
        raise UserError(f"The model file {name} does not exist. Check the path.")
    slug = re.sub(r"[^a-z0-9]+", "-", f"own-{file.stem}-{function}".lower())[:64]
    return Chosen([OwnModel(slug, OWN_MODEL_BATCH_SIZE)], model=f"{file}:{function}")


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


def check_custom(custom: Custom, workloads: Sequence[WorkloadSpec]) -> Custom | None:
    rate = custom.learning_rate
    if rate is not None and not (math.isfinite(rate) and rate > 0):
        raise UserError(f"The learning rate {rate} is not a positive number. Try 0.001.")
    for workload in workloads:
        if custom.image_size and workload.data.kind == "tokens":
            raise UserError(f"{workload.id} has no images. Choose others with --workload.")
        if workload.data.kind == "masks":
            if custom.classes:
                raise UserError(f"{workload.id} has no classes. Choose others with --workload.")
            if (side := custom.image_size) and (side % 32 or side < UNET_MIN_SIDE):
                raise UserError(
                    f"{workload.id} needs an image size that is a multiple of 32, "
                    f"from {UNET_MIN_SIDE}."
                )
    return None if custom == Custom() else custom


def cases(
    workloads: Sequence[WorkloadSpec | OwnModel],
    devices: Devices,
    batch_sizes: Sequence[int] = (),
    *,
    backend: Backend = DEFAULT_BACKEND,
    profile: Profile | Literal["both"] = "standard",
    custom: Custom | None = None,
    sustain_seconds: float | None = None,
    repeat: int = 1,
) -> list[Case]:
    """The GPU's cases come first: they are quick, and are what most people came for."""
    profiles: Sequence[Profile] = ("standard", "tuned") if profile == "both" else [profile]
    planned = [
        Case(
            workload=workload.id,
            workload_version=workload.version,
            device="cpu" if index is None else "gpu",
            gpu_index=index,
            backend=backend,
            profile=each,
            batch_size=size,
            custom=custom,
            sustain_seconds=sustain_seconds,
        )
        for index, workload in product(devices.indexes, workloads)
        for size in batch_sizes or [workload.batch_size]
        for each in profiles
    ]
    if len(planned) > MAX_RESULTS or len(planned) * repeat > MAX_TRIALS:
        raise UserError(
            f"That is {len(planned)} cases and {len(planned) * repeat} trials; a report holds "
            f"{MAX_RESULTS} and {MAX_TRIALS}. Split it into several runs."
        )
    return planned
