"""Models that train natively on MLX: the CPU, and Apple's GPUs."""

from typing import Any

from mlx import nn

from macbench_shared.contract.job import Job
from macbench_workloads.subject import Subject, lasting_imports

MODULE = nn.Module


def build(job: Job) -> Subject:
    with lasting_imports():
        from macbench_workloads.mlx import language

    return language.LanguageModel(job)


def own(job: Job, model: Any, examples: Any) -> Subject:
    from macbench_workloads.mlx import modules

    return modules.OwnModule(job, model, examples)
