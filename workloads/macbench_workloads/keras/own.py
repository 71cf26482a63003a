"""A user's own model: loading it, and finding out how far a Keras one can be checked."""

import contextlib
import runpy
import sys
import traceback
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np

from macbench_shared.catalogue.backends import BACKENDS
from macbench_shared.catalogue.failures import symptom_in
from macbench_shared.contract.job import Job
from macbench_workloads import checks
from macbench_workloads.keras import examples as made_up
from macbench_workloads.keras.backends import Step
from macbench_workloads.keras.observation import ROWS
from macbench_workloads.keras.subject import KerasSubject
from macbench_workloads.subject import (
    Mistake,
    Observation,
    Sketches,
    Subject,
    TrialFailed,
    Unchecked,
    module_of,
)

# Two eager steps on one CPU agree far more closely than this share of what the check allows.
SAME_SHARE = 0.01
# Enough copies of the checked rows to show a loss that depends on the batch's size.
TRIED_TILES = 4


class OwnModel(KerasSubject):
    def observe(self) -> Observation:
        if self._job.task != "reference":
            alone = "untiled" in checks.reference(self._job)
            return self._observe(1) if alone else super().observe()
        start = self.model.get_weights()

        def again(tiles: int) -> Observation:
            self.model.set_weights(start)
            return self._observe(tiles)

        try:
            first = again(1)
        except Exception as error:
            # Either the file has a mistake, which this shows, or the batch's size is fixed.
            with _mistakes_in(self._job):
                self.step(1)
            reason = f"it cannot be recorded on a batch of {ROWS} ({type(error).__name__})"
            raise Unchecked(f"The arithmetic is unchecked: {reason}.") from error
        if not all(np.isfinite(values).all() for values in first.sketches.values()):
            raise Unchecked("The arithmetic is unchecked: on the CPU too, its values overflow.")
        if not self._agree(again(1).sketches, first.sketches):
            raise Unchecked(
                "The arithmetic is unchecked: the model draws random numbers, so two steps from "
                "the same weights differ, and there is nothing to compare with."
            )
        # A loss that sums its rows, or contrasts them, changes when they are repeated.
        with contextlib.suppress(Exception):
            if self._agree(again(TRIED_TILES).sketches, first.sketches):
                return first
        first.sketches["untiled"] = np.array(True)
        return first

    def _agree(self, seen: Sketches, expected: Sketches) -> bool:
        limits = checks.tolerances(self, self._job)
        return all(
            error <= SAME_SHARE * limit
            for kind, limit in zip(("output", "gradient"), limits, strict=True)
            for error in checks.errors_in(seen, expected, kind)
        )


def build(job: Job, kind: type[Step]) -> Subject:
    with _mistakes_in(job):
        model, examples = _load(job)
        if not isinstance(model, keras.Model):
            return _native(job, model, examples)
        _compile(model, job)
        batch = partial(made_up.repeated, made_up.of(model, examples))
        _make_weights(model, batch(_fixed_batch_size(model) or ROWS, 0))
        if not model.trainable_variables:
            raise Mistake(f"{job.model}: the model has no weights to train.")
        return OwnModel(job, kind, model, batch)


def _file_of(job: Job) -> str:
    assert job.model
    return job.model if job.model.lower().endswith(".keras") else job.model.rpartition(":")[0]


def _load(job: Job) -> tuple[Any, Any]:
    file = _file_of(job)
    if file == job.model:
        try:
            return keras.saving.load_model(file), None
        except (TypeError, ValueError) as error:
            raise Mistake(
                f"{file} cannot be loaded: {str(error).splitlines()[0][:300]} If it has custom "
                "layers, load it in a function, and give --model FILE.py:FUNCTION."
            ) from error
    name = str(job.model).rpartition(":")[2]
    # As `python FILE` would have them, for a script that imports its neighbours or reads flags.
    sys.path.insert(0, str(Path(file).parent))
    sys.argv = [file]
    function = runpy.run_path(file).get(name)
    if not callable(function):
        raise Mistake(f"{file} has no function {name}. Check the name after the colon.")
    made = function()
    return made if isinstance(made, tuple) and len(made) == 2 else (made, None)


def _native(job: Job, model: Any, examples: Any) -> Subject:
    """Hand a PyTorch or MLX module to its back end."""
    roots = {parent.__module__.partition(".")[0] for parent in type(model).__mro__}
    able = [name for name in BACKENDS if name in roots and "language" in BACKENDS[name].libraries]
    if able and job.backend not in able:
        title = BACKENDS[able[0]].title
        raise Mistake(f"{job.model} is a {title} model. Add --backend {able[0]}.")
    if not (able and isinstance(model, module_of(job.backend, "language").MODULE)):
        raise Mistake(
            f"{job.model} returned {type(model).__name__}. Return a Keras model, a "
            "torch.nn.Module or an MLX module."
        )
    subject: Subject = module_of(job.backend, "language").own(job, model, examples)
    return subject


def _compile(model: Any, job: Job) -> None:
    """Keep the user's own `compile`, as `fit` would."""
    if not model.compiled or model.optimizer is None:
        model.compile("adam", getattr(model, "loss", None))
    if not job.stock:
        model.jit_compile = job.settings.xla and not model.run_eagerly


def _fixed_batch_size(model: Any) -> int | None:
    return next((given.shape[0] for given in getattr(model, "inputs", None) or ()), None)


def _make_weights(model: Any, batch: Any) -> None:
    """Run the model once. One that says nothing of its loss gets the mean squared error."""
    kind = type(model)
    if kind.call is keras.Model.call:
        if not all(layer.built for layer in model.layers):
            model.train_on_batch(*batch)
        return
    model(keras.tree.map_structure(keras.ops.convert_to_tensor, batch[0]))
    own_way = (
        kind.train_step is not keras.Model.train_step
        or kind.compute_loss is not keras.Model.compute_loss
    )
    if not (own_way or model.losses or getattr(model, "loss", None)):
        optimizer, jit_compile = model.optimizer, model.jit_compile
        model.compile(optimizer, "mse", run_eagerly=model.run_eagerly, jit_compile=jit_compile)


@contextlib.contextmanager
def _mistakes_in(job: Job) -> Iterator[None]:
    """Name the line of the user's file from which an error came."""
    file = _file_of(job)
    try:
        yield
    except TrialFailed:
        raise
    except (Exception, SystemExit) as error:
        if symptom_in(f"{type(error).__name__}: {error}"):
            raise
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == file]
        if isinstance(error, SyntaxError) and error.filename == file:
            lines.append(error.lineno)
        where = f"{file}, line {lines[-1]}" if lines else file
        cause = error.msg if isinstance(error, SyntaxError) else error
        raise Mistake(f"{where}: {type(error).__name__}: {cause}") from error
