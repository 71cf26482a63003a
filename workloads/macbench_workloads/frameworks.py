"""Importing a training framework, after setting the variables that it reads as it loads."""

import contextlib
import ctypes
import gc
import importlib
import os
import sys
from collections.abc import Iterator
from typing import Any

from macbench_shared.catalogue.backends import BACKENDS
from macbench_shared.contract.job import Job


def load(job: Job) -> Any:
    """Import the module whose `build(job)` makes the Subject."""
    os.environ["KERAS_BACKEND"] = job.backend
    if not job.stock:
        os.environ["TF_ENABLE_ONEDNN_OPTS"] = str(int(job.settings.onednn))
        os.environ["NVIDIA_TF32_OVERRIDE"] = str(int(job.settings.tf32))
        os.environ["MLX_ENABLE_TF32"] = str(int(job.settings.tf32))
    if job.settings.keep_memory:
        _keep_memory()
    if job.device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    with lasting_imports():
        return importlib.import_module(BACKENDS[job.backend].libraries[job.spec.suite].module)


@contextlib.contextmanager
def lasting_imports() -> Iterator[None]:
    """Keep the garbage collector from walking the very many objects that a framework imports."""
    known = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        # Building a model again imports nothing new, and the old model must stay collectable.
        if len(sys.modules) > known:
            gc.freeze()
        gc.enable()


def _keep_memory() -> None:
    """glibc returns each large block to the kernel, which must zero it again at the next step."""
    mmap_max, trim_threshold, arena_max = -4, -1, -8
    for option, value in ((mmap_max, 0), (trim_threshold, -1), (arena_max, 1)):
        ctypes.CDLL(None).mallopt(option, value)
