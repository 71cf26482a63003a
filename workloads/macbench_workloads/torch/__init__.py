"""Models that train natively on PyTorch: CPU, CUDA and MPS."""

from typing import Any

import torch

from macbench_shared.contract.job import Job
from macbench_workloads.subject import Subject

MODULE = torch.nn.Module


def build(job: Job) -> Subject:
    from macbench_workloads.torch import language

    return language.LanguageModel(job)


def own(job: Job, model: Any, examples: Any) -> Subject:
    from macbench_workloads.torch import modules

    return modules.OwnModule(job, model, examples)
