"""A user's own Keras model."""

import runpy
import sys
import traceback
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np

from macbench_workloads import data
from macbench_workloads.subject import Mistake


def load(place: str) -> tuple[Any, ...]:
    """Its model, loss, optimiser, and what makes a batch from a size and a seed."""
    file, _, name = place.rpartition(":")
    sys.path.insert(0, str(Path(file).parent))
    try:
        function = runpy.run_path(file).get(name)
        if not callable(function):
            raise Mistake(f"{file} has no function {name}. Check the name after the colon.")
        made = function()
        model, examples = made if isinstance(made, tuple) and len(made) == 2 else (made, None)
        if not isinstance(model, keras.Model):
            raise Mistake(
                f"{file}: {name}() returned {type(model).__name__}. Return a Keras model."
            )
        if examples is None and len(getattr(model, "inputs", None) or ()) != 1:
            raise Mistake(
                f"{file}: the model from {name}() has no single keras.Input to make data for. "
                "Give it one, or return `model, (inputs, targets)`."
            )
        loss = getattr(model, "loss", None) or "mean_squared_error"
        examples = examples or _examples(model, loss)
        batch = partial(_repeated, keras.tree.lists_to_tuples(examples))
        model(batch(1, 0)[0])
    except Mistake:
        raise
    except (Exception, SystemExit) as error:
        lines = [
            at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename == file
        ]
        if isinstance(error, SyntaxError) and error.filename == file:
            lines.append(error.lineno)
        where = f"{file}, line {lines[-1]}" if lines else file
        cause = error.msg if isinstance(error, SyntaxError) else error
        raise Mistake(f"{where}: {type(error).__name__}: {cause}") from error
    if not model.trainable_variables:
        raise Mistake(f"{file}: the model from {name}() has no weights to train.")
    optimizer = getattr(model, "optimizer", None) or keras.optimizers.Adam()
    # Under mixed precision `compile` has wrapped it, and will again.
    return model, loss, getattr(optimizer, "inner_optimizer", optimizer), batch


def _examples(model: Any, loss: Any, count: int = 8) -> data.Batch:
    random, (given,), (made, *_) = data.generator(0), model.inputs, model.outputs
    if None in given.shape[1:]:
        raise ValueError(f"the input shape {given.shape} is not fixed; give every size")
    inputs: Any
    if "int" in given.dtype:
        tables = [layer for layer in model.layers if isinstance(layer, keras.layers.Embedding)]
        inputs = random.randint(
            tables[0].input_dim if tables else 2, size=(count, *given.shape[1:])
        )
    else:
        inputs = random.uniform(0, 1, (count, *given.shape[1:]))
    if "sparse" in str(getattr(loss, "name", loss)):
        targets = random.randint(made.shape[-1], size=(count, *made.shape[1:-1]), dtype=np.int32)
        return inputs.astype(given.dtype), targets
    return inputs.astype(given.dtype), random.uniform(0, 1, (count, *made.shape[1:]))


def _repeated(examples: Any, size: int, seed: int) -> data.Batch:
    def fill(part: Any) -> Any:
        rows = np.asarray(part).take(range(size), axis=0, mode="wrap")
        return rows.astype(np.float32) if rows.dtype == np.float64 else rows

    batch: data.Batch = keras.tree.map_structure(fill, examples)
    return batch
