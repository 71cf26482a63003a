"""Which loss a user's module is trained on. Where that would be a guess, it stops and says so."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from macbench_workloads.errors import UsersMistake
from macbench_workloads.native.arrays import Module, arrays_in

# The label that PyTorch and transformers leave out of the loss.
IGNORED_LABEL = -100
HOW_TO_GIVE = (
    "Give the loss: have the model return it, or return `model, (inputs, targets), loss` with a "
    "function `loss(outputs, targets)`. Or measure your real script with `macbench-agent watch`."
)

# From a model's outputs and the targets to one number.
Loss = Callable[[Any, Any], Any]


def given(module: Module, function: Any) -> Loss:
    """The loss that the user's function returned. It may give several, which are summed."""
    if not callable(function):
        raise UsersMistake(
            f"The third value, a {type(function).__name__}, is not a loss. {HOW_TO_GIVE}"
        )

    def loss(outputs: Any, targets: Any) -> Any:
        if not (values := _scalars(module, function(outputs, targets))):
            raise UsersMistake("The loss function must return one number, or a dict of them.")
        return _total(values)

    return loss


def is_own(module: Module, outputs: Any, targets: Any) -> bool:
    """Whether the model returns its whole loss, so that targets, if there are any, add nothing."""
    scalars, wanted = _scalars(module, outputs), arrays_in(targets)
    if not (scalars and wanted):
        return bool(scalars)
    # One prediction for one example is a single number too.
    is_first = scalars[0] is arrays_in(outputs)[0] and not scalars[0].ndim
    return _named_loss(outputs) is not None or (is_first and math.prod(wanted[0].shape) > 1)


def own(module: Module) -> Loss:
    return lambda outputs, _: _total(_scalars(module, outputs))


def against_targets(module: Module, outputs: Any, targets: Any, all_targets: Any) -> Loss:
    """The usual loss for each target, plus any loss of the model's own, such as a router's."""
    made, wanted = arrays_in(outputs), arrays_in(targets)
    if not wanted:
        raise UsersMistake(f"The model returns no loss, and there are no targets. {HOW_TO_GIVE}")
    if len(made) < len(wanted):
        raise UsersMistake(
            f"There are {len(wanted)} targets for {len(made)} outputs. {HOW_TO_GIVE}"
        )
    pairs = zip(made, wanted, arrays_in(all_targets), strict=False)
    criteria = [_criterion(module, *each) for each in pairs]

    def loss(outputs: Any, targets: Any) -> Any:
        made = arrays_in(outputs)
        parts = zip(criteria, made, arrays_in(targets), strict=False)
        extra = [each for each in made[len(criteria) :] if not each.ndim and module.is_real(each)]
        return _total([*(criterion(output, target) for criterion, output, target in parts), *extra])

    return loss


def ungraded(module: Module, outputs: Any, targets: Any) -> list[Any]:
    """The outputs that no target grades, such as a recurrent layer's state."""
    rest = arrays_in(outputs)[len(arrays_in(targets)) :]
    return [output for output in rest if output.ndim and module.is_real(output)]


def _criterion(module: Module, output: Any, target: Any, every_target: Any) -> Loss:
    made, wanted = tuple(output.shape), tuple(target.shape)
    if math.prod(made) == math.prod(wanted):
        return module.squared_error
    # The classes lie on an image's second axis, and otherwise on the last.
    is_last = math.prod(made[:-1]) == math.prod(wanted)
    is_second = len(made) > 2 and (made[0], *made[2:]) == wanted
    if module.is_real(target) or not (made and (is_last or is_second)):
        raise UsersMistake(
            f"No usual loss fits an output of shape {made} and a target of shape {wanted}. "
            + HOW_TO_GIVE
        )
    axis = 1 if is_second and made[:-1] != wanted else -1
    labels = module.to_numpy(every_target)
    odd = labels[(labels != IGNORED_LABEL) & ((labels < 0) | (labels >= made[axis]))]
    if odd.size:
        raise UsersMistake(
            f"The targets hold the label {int(odd[0])}, but the output has {made[axis]} classes. "
            f"If that label means 'not graded', the loss must be told so. {HOW_TO_GIVE}"
        )
    return partial(module.cross_entropy, class_axis=axis)


def _named_loss(outputs: Any) -> Any:
    return outputs.get("loss") if isinstance(outputs, Mapping) else getattr(outputs, "loss", None)


def _scalars(module: Module, outputs: Any) -> list[Any]:
    """An entry called `loss` is the total already, and any others are its parts."""
    named = _named_loss(outputs)
    found = arrays_in(outputs if named is None else named)
    return [each for each in found if tuple(each.shape) in ((), (1,)) and module.is_real(each)]


def _total(values: list[Any]) -> Any:
    total = sum(values[1:], values[0])
    return total.reshape(()) if total.ndim else total
