"""Where Keras trains, which each of its back ends tells in its own way."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any


def placement(backend: str, model: Any) -> tuple[str, int, Callable[[], int | None], int]:
    """The device, its number, a function that reads its peak memory, and how many processes."""
    if backend == "tensorflow":
        tf = sys.modules["tensorflow"]
        weight = model.trainable_weights[0].value
        name = tf.DeviceSpec.from_string(getattr(weight, "handle", weight).device)
        cluster = getattr(model.distribute_strategy, "cluster_resolver", None)
        workers = len(cluster.cluster_spec().as_dict().get("worker", ())) if cluster else 1

        def peak() -> int | None:
            # tensorflow-metal keeps no statistics.
            try:
                return int(tf.config.experimental.get_memory_info(name.to_string())["peak"]) or None
            except ValueError:
                return None

        device = name.device_type.lower()
        return device, name.device_index or 0, peak if device == "gpu" else _unknown, workers or 1
    if backend == "jax":
        jax = sys.modules["jax"]
        first = jax.local_devices()[0]
        device = "gpu" if first.platform.lower() in ("gpu", "metal", "mps") else first.platform

        def peak_in_use() -> int | None:
            return (first.memory_stats() or {}).get("peak_bytes_in_use")

        return device, first.id, peak_in_use, jax.process_count()
    if backend == "torch":
        from macbench_observer import torch_models

        place = model.trainable_weights[0].value.device
        kind, memory = torch_models.kind_of(place), torch_models.device_functions(place)[1]
        return kind, place.index or 0, memory, torch_models.processes()
    mx = sys.modules["mlx.core"]
    on_gpu = mx.default_device() == mx.gpu
    memory = mx.get_peak_memory if on_gpu else _unknown
    return "gpu" if on_gpu else "cpu", 0, memory, mx.distributed.init().size()


def _unknown() -> None:
    return None
