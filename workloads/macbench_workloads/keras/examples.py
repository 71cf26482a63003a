"""The data of a user's Keras model: the user's examples, or made up from the model's shapes."""

from dataclasses import replace
from typing import Any

import keras
import numpy as np

from macbench_shared.contract.events import Identified
from macbench_workloads import data
from macbench_workloads.user_file import Returned

MADE_UP_ROWS = 8
_GIVE_THEM = "Return `model, (inputs, targets)` from a function, as FILE.py:FUNCTION"


def of(model: Any, given: Any) -> tuple[Any, ...]:
    """Inputs, then targets and sample weights if there are any, as NumPy arrays."""
    if given is None:
        given = _inputs(model), _targets(model)
    elif isinstance(given, keras.utils.PyDataset):
        given = given[0]
    elif hasattr(given, "__iter__") and not _is_array(given) and not keras.tree.is_nested(given):
        # A tf.data.Dataset, a DataLoader or a generator of batches.
        given = next(iter(given))
    parts = given if isinstance(given, tuple | list) else (given,)
    parts = keras.tree.lists_to_tuples(tuple(part for part in parts if part is not None))
    arrays: tuple[Any, ...] = keras.tree.map_structure(_array, parts)
    return arrays


def describe_examples(returned: Returned, found: Identified) -> Identified:
    """Keras itself takes the first axis of every input for the batch."""
    if returned.examples is None:
        return found
    size = len(keras.tree.flatten(of(returned.model, returned.examples))[0])
    return replace(found, examples=size, first_axis=size)


def repeated(examples: Any, size: int, seed: int) -> Any:
    rows = range(size)
    return keras.tree.map_structure(lambda part: part.take(rows, axis=0, mode="wrap"), examples)


def _is_array(given: Any) -> bool:
    return hasattr(given, "shape")


def _array(part: Any) -> Any:
    rows = np.asarray(keras.ops.convert_to_numpy(part) if keras.ops.is_tensor(part) else part)
    return rows.astype(np.float32) if rows.dtype == np.float64 else rows


def _inputs(model: Any) -> Any:
    if not getattr(model, "inputs", None):
        raise ValueError(f"the model has no keras.Input to make data for. {_GIVE_THEM}.")
    random = data.generator(0)
    tables = [each for each in model._flatten_layers() if isinstance(each, keras.layers.Embedding)]
    tokens = min((table.input_dim for table in tables), default=2)

    def make(given: Any) -> Any:
        shape = _shape(given)
        if given.dtype == "string":
            return random.choice(["some words", "other words", "more of them"], shape)
        if "float" not in given.dtype:
            return random.randint(tokens, size=shape).astype(given.dtype)
        return random.uniform(0, 1, shape)

    return keras.tree.map_structure(
        make, model.inputs[0] if len(model.inputs) == 1 else model.input
    )


def _targets(model: Any) -> Any:
    random, losses = data.generator(1), getattr(model, "loss", None)
    graph = model._functional if isinstance(model, keras.Sequential) else model
    outputs = graph.output
    targets: list[Any] = []
    for index, (path, made) in enumerate(keras.tree.flatten_with_path(outputs)):
        loss = losses
        if isinstance(losses, dict):
            loss = losses.get(path[0] if isinstance(outputs, dict) else graph.output_names[index])
        elif isinstance(losses, list | tuple):
            loss = losses[index]
        shape = _shape(made)
        if "sparse" in str(getattr(loss, "name", loss)).lower():
            targets.append(random.randint(shape[-1], size=shape[:-1], dtype=np.int32))
        else:
            targets.append(random.uniform(0, 1, shape))
    return keras.tree.pack_sequence_as(outputs, targets)


def _shape(tensor: Any) -> tuple[int, ...]:
    if None in tensor.shape[1:]:
        raise ValueError(f"the shape {tensor.shape} is not fixed. {_GIVE_THEM}.")
    return (MADE_UP_ROWS, *tensor.shape[1:])
