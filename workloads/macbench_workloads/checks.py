"""Proof that a device computes a model's outputs and gradients rightly.

Each tensor is reduced to a sketch (a few fixed elements and its root mean square), which is small
enough to ship for every workload.
"""

import math
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from macbench_shared.contract.job import Job
from macbench_workloads.subject import Observation, Sketches

# Relative errors of outputs and gradients. Right float32 kernels differ by 2e-5 in outputs, and by
# 0.01 in a gradient where rounding flips a ReLU. A real fault is near 1: see docs/method.md.
TOLERANCES = {"float32": (0.01, 0.2), "reduced": (0.1, 0.5)}
# A gradient that is zero in theory (an attention key's bias) is all rounding error, so each is
# measured against at least this share of the model's median gradient.
GRADIENT_FLOOR = 0.01


def places(size: int, elements: int) -> NDArray[np.int32]:
    """Multiples of the golden ratio spread evenly, and fall in with no layer's shape."""
    return (np.arange(1, elements + 1) * (math.sqrt(5) - 1) / 2 % 1 * size).astype(np.int32)


def check(seen: Observation, job: Job) -> dict[str, Any]:
    """The fields of the report's `Check`."""
    shipped = resources.files(__package__) / "references" / f"{job.workload}.npz"
    with (Path(job.reference_file) if job.reference_file else shipped).open("rb") as file:
        expected = dict(np.load(file))
    errors = compare(seen.sketches, expected)
    reduced = job.settings.tf32 or job.settings.precision != "float32"
    limits = TOLERANCES["reduced" if reduced else "float32"]
    varies = seen.dropout_varies
    return {
        "passed": errors[0] <= limits[0] and errors[1] <= limits[1] and varies is not False,
        "reference": "cpu" if job.reference_file else "shipped",
        "output_error": errors[0] if math.isfinite(errors[0]) else None,
        "gradient_error": errors[1] if math.isfinite(errors[1]) else None,
        "dropout_varies": varies,
    }


def compare(seen: Sketches, expected: Sketches) -> tuple[float, float]:
    """The relative error of the outputs, and of the worst variable's gradient."""
    errors: dict[str, list[float]] = {"outputs": [], "gradients": []}
    for name, truth in expected.items():
        if seen[name].shape != truth.shape:
            return math.inf, math.inf
        size = np.linalg.norm(truth.astype(float), axis=-1)
        size = np.maximum(size, max(GRADIENT_FLOOR * float(np.median(size)), 1e-30))
        distance = np.linalg.norm(seen[name].astype(float) - truth, axis=-1)
        errors[name.rpartition("_")[2]].append(float(np.max(distance / size)))
    return float(np.max(errors["outputs"])), float(np.max(errors["gradients"]))
