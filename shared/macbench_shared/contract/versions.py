"""How the report format grows: what each schema version added to the one before."""

from collections.abc import Iterator
from typing import Any

from macbench_shared.catalogue.backends import BACKENDS

SCHEMA_VERSION = 2
# A field by its name, or a value as `field=value`, with the version that brought it. Every
# addition has a default that means what its absence meant, so older reports need no other upgrade.
ADDED = dict.fromkeys(
    (
        *("synthetic", "mig_profile", "sequence_length", "case.precision", "profile=stock"),
        *("variables", "cpu_operations", "losses", "slowdowns", "update_error", "check.batch_size"),
        *("compiled", "attention", "checkpointing", "fixed_loss_scale", "baseline", "native"),
        *(
            "precision=bfloat16",
            "precision=float16",
            "precision=float64",
            "a dot in a workload's id",
        ),
    ),
    2,
) | {f"backend={spec.id}": spec.schema_version for spec in BACKENDS.values()}
# Their keys are not fields, or they hold only numbers.
_OPAQUE = ("packages", "cpu_tiers", "variables", "warmup", "samples", "losses")


def lowest_version(payload: dict[str, Any]) -> int:
    """The oldest schema version that can hold these fields and values."""
    return max(ADDED.get(name, 1) for name in _names(payload, ""))


def _names(value: object, field: str) -> Iterator[str]:
    if isinstance(value, str):
        yield f"{field}={value}"
        if field == "workload" and "." in value:
            yield "a dot in a workload's id"
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _names(part, field)
    elif isinstance(value, dict):
        for name, part in value.items():
            yield from (name, f"{field}.{name}")
            if name not in _OPAQUE:
                yield from _names(part, name)
