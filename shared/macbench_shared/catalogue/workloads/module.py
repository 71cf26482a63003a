"""A user's own PyTorch or MLX module, as a workload."""

from collections.abc import Iterator
from dataclasses import dataclass

from macbench_shared.catalogue import snippets, tuning
from macbench_shared.catalogue.case import Case, Parameters
from macbench_shared.catalogue.settings import SettingsChange
from macbench_shared.catalogue.target import Target
from macbench_shared.catalogue.workloads.base import Workload
from macbench_shared.catalogue.workloads.keras import KerasModel


@dataclass(frozen=True, kw_only=True)
class ModuleWorkload(Workload):
    suite = "module"

    def complete(self, asked: Parameters, target: Target) -> Parameters:
        """It takes the same parameters as a Keras model."""
        return KerasModel(id=self.id, batch_size=self.batch_size).complete(asked, target)

    def tuning_candidates(self, case: Case, target: Target) -> Iterator[SettingsChange]:
        return tuning.for_module(case, target)

    def snippet(self, case: Case, changes: SettingsChange) -> str:
        return snippets.for_module(case.backend, changes)
