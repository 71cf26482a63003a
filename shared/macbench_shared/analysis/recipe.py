"""Tuned settings as the lines that give them in one's own Keras script."""

from dataclasses import asdict

from macbench_shared.catalogue.backends import BACKENDS
from macbench_shared.contract.job import STANDARD, Settings


def changed_settings(settings: Settings) -> str:
    standard = asdict(STANDARD)
    changed = {name: value for name, value in asdict(settings).items() if value != standard[name]}
    return ", ".join(
        name if value is True else f"{name}={value}" for name, value in changed.items()
    )


def recipe(backend: str, settings: Settings) -> str:
    switches = BACKENDS[backend].settings
    lines = [f'os.environ["KERAS_BACKEND"] = "{backend}"  # before importing Keras']
    if settings.keep_memory:
        lines.append("for o in (-4, 0), (-1, -1), (-8, 1): ctypes.CDLL(None).mallopt(*o)  # first")
    # oneDNN's default depends on the processor, so it is stated either way.
    values = {name: getattr(settings, name) for name in switches}
    lines += [switches[name].format(v) for name, v in values.items() if v or name == "onednn"]
    if settings.precision != "float32":
        lines.append(f'keras.config.set_dtype_policy("{settings.precision}")')
    options = f"jit_compile={settings.xla}, " if "xla" in switches else ""
    options += f"steps_per_execution={settings.steps_per_call}"
    return "\n".join([*filter(None, lines), f"model.compile(optimizer, loss, {options})"])
