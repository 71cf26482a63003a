"""Tuned settings as the lines that give them in one's own Keras script."""

from dataclasses import asdict

from macbench_shared.contract.job import STANDARD, Settings

_TF32 = {
    "tensorflow": "tf.config.experimental.enable_tensor_float_32_execution(True)",
    "torch": "torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True",
    "jax": 'jax.config.update("jax_default_matmul_precision", "tensorfloat32")',
    "mlx": 'os.environ["MLX_ENABLE_TF32"] = "1"  # before importing Keras',
}


def changed_settings(settings: Settings) -> str:
    standard = asdict(STANDARD)
    changed = {name: value for name, value in asdict(settings).items() if value != standard[name]}
    return ", ".join(
        name if value is True else f"{name}={value}" for name, value in changed.items()
    )


def recipe(backend: str, settings: Settings) -> str:
    lines, options = [], []
    if settings.keep_memory:
        lines.append("for o in (-4, 0), (-1, -1), (-8, 1): ctypes.CDLL(None).mallopt(*o)  # first")
    if backend == "tensorflow":
        onednn = int(settings.onednn)
        lines.append(f'os.environ["TF_ENABLE_ONEDNN_OPTS"] = "{onednn}"  # before importing Keras')
        options.append(f"jit_compile={settings.xla}")
        for pool in ("intra", "inter"):
            if threads := getattr(settings, f"{pool}_op_threads"):
                lines.append(f"tf.config.threading.set_{pool}_op_parallelism_threads({threads})")
    else:
        lines.append(f'os.environ["KERAS_BACKEND"] = "{backend}"  # before importing Keras')
        if settings.intra_op_threads:
            lines.append(f"torch.set_num_threads({settings.intra_op_threads})")
    if settings.tf32:
        lines.append(_TF32[backend])
    if settings.precision != "float32":
        lines.append(f'keras.config.set_dtype_policy("{settings.precision}")')
    if settings.fused_optimizer:
        lines += ["from macbench_workloads.fused import fuse", "optimizer = fuse(optimizer)"]
    if settings.steps_per_call > 1:
        options.append(f"steps_per_execution={settings.steps_per_call}")
    return "\n".join([*lines, f"model.compile({', '.join(['optimizer', 'loss', *options])})"])
