"""Tuned settings as the lines that give them in one's own script."""

from dataclasses import asdict

from macbench_shared.catalogue.backends import BACKENDS
from macbench_shared.contract.job import FIXED_LOSS_SCALE, STANDARD, Settings
from macbench_shared.contract.report import Case

_KEEP_MEMORY = "for o in (-4, 0), (-1, -1), (-8, 1): ctypes.CDLL(None).mallopt(*o)  # first"
# Without it, torch.compile silently leaves a checkpointed block eager.
_COMPILE_CHECKPOINTS = "torch._dynamo.config.skip_fwd_side_effects_in_bwd_under_checkpoint = True"


def changed_settings(settings: Settings) -> str:
    standard = asdict(STANDARD)
    changed = {name: value for name, value in asdict(settings).items() if value != standard[name]}
    return ", ".join(
        name if value is True else f"{name}={value}" for name, value in changed.items()
    )


def recipe(case: Case, settings: Settings) -> str:
    switches = BACKENDS[case.backend].settings
    lines = [_KEEP_MEMORY] if settings.keep_memory else []
    for name, line in switches.items():
        value = getattr(settings, name)
        # oneDNN's default depends on the processor, so it is stated either way.
        if line and (value != getattr(STANDARD, name) or name == "onednn"):
            lines.append(line.format(value))
    mixed = settings.precision.startswith("mixed_")
    if case.native or case.sequence_length:
        autocast = (
            f"with torch.autocast(device, torch.{settings.precision.removeprefix('mixed_')}):"
        )
        if settings.compiled and settings.checkpointing and "compiled" in switches:
            lines.insert(0, _COMPILE_CHECKPOINTS)
        return "\n".join([*lines, autocast] if mixed else lines)
    lines.insert(0, f'os.environ["KERAS_BACKEND"] = "{case.backend}"  # before importing Keras')
    options = [f"jit_compile={settings.xla}"] if "xla" in switches else []
    if mixed:
        lines.append(f'keras.config.set_dtype_policy("{settings.precision}")')
    if settings.fixed_loss_scale:
        lines.append(f"optimizer.loss_scale_factor = {FIXED_LOSS_SCALE}")
        options.append("auto_scale_loss=False")
    if settings.steps_per_call > 1:
        options.append(f"steps_per_execution={settings.steps_per_call}")
    return "\n".join([*lines, f"model.compile({', '.join(['optimizer', 'loss', *options])})"])
