"""A user's own Keras model: loading it, and finding out how far it can be checked."""

import contextlib
from functools import partial
from typing import Any

import keras
import numpy as np

from macbench_shared.contract.job import Job
from macbench_workloads import checks, user_file
from macbench_workloads.errors import Uncheckable, UsersMistake
from macbench_workloads.keras import examples as made_up
from macbench_workloads.keras.observation import ROWS
from macbench_workloads.keras.step import Step
from macbench_workloads.keras.subject import KerasSubject
from macbench_workloads.subject import Observation, Sketches, Subject

# Two eager steps on one CPU agree far more closely than this share of what the check allows.
SAME_SHARE = 0.01
# Enough copies of the checked rows to show a loss that depends on the batch's size.
TRIED_TILES = 4


class OwnModel(KerasSubject):
    input_shapes: tuple[tuple[int, ...], ...]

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
            with user_file.explaining_mistakes(self._job):
                self.step(1)
            reason = f"it cannot be recorded on a batch of {ROWS} ({type(error).__name__})"
            raise Uncheckable(f"The arithmetic is unchecked: {reason}.") from error
        if not all(np.isfinite(values).all() for values in first.sketches.values()):
            raise Uncheckable("The arithmetic is unchecked: on the CPU too, its values overflow.")
        if not self._agree(again(1).sketches, first.sketches):
            raise Uncheckable(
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
    with user_file.explaining_mistakes(job):
        model, examples, loss = _load(job)
        if loss:
            model.compile(getattr(model, "optimizer", None) or "adam", loss)
        _compile(model, job)
        batch = partial(made_up.repeated, made_up.of(model, examples))
        _make_weights(model, batch(_fixed_batch_size(model) or ROWS, 0))
        if not model.trainable_variables:
            raise UsersMistake(f"{job.model}: the model has no weights to train.")
        subject = OwnModel(job, kind, model, batch)
        inputs = keras.tree.flatten(batch(1, 0)[0])
        subject.input_shapes = tuple((job.batch_size, *part.shape[1:]) for part in inputs)
        return subject


def _load(job: Job) -> user_file.Returned:
    file = user_file.file_of(job)
    if file != job.model:
        return user_file.call(job)
    try:
        return user_file.Returned(keras.saving.load_model(file))
    except (TypeError, ValueError) as error:
        raise UsersMistake(
            f"{file} cannot be loaded: {str(error).splitlines()[0][:300]} If it has custom "
            "layers, load it in a function, and give --model FILE.py:FUNCTION."
        ) from error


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
