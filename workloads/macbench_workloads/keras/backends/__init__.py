"""A module for each back end, whose `build(job)` chooses the device and applies the settings."""

from macbench_shared.contract.job import Job
from macbench_workloads.frameworks import lasting_imports
from macbench_workloads.keras.step import Step
from macbench_workloads.subject import Subject


def build_subject(job: Job, kind: type[Step]) -> Subject:
    """Keras is imported only now, because it reads the back end's choice of device once."""
    with lasting_imports():
        from macbench_workloads.keras import building

    return building.build(job, kind)
