"""The Python that runs the workers: this one, or another environment's."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import macbench_shared
import macbench_workloads
from macbench_agent.machine.platforms import shell
from macbench_shared.contract.machine import Software
from macbench_shared.errors import UserError

# Variables that would change the arithmetic, or hide the errors that the agent watches for.
_OVERRIDDEN = (
    "TF_XLA_FLAGS",
    "TF_CPP_MIN_LOG_LEVEL",
    "TF_NUM_INTRAOP_THREADS",
    "TF_NUM_INTEROP_THREADS",
    "TF_DETERMINISTIC_OPS",
    "TF_ENABLE_AUTO_MIXED_PRECISION",
    "ONEDNN_DEFAULT_FPMATH_MODE",
    "DNNL_DEFAULT_FPMATH_MODE",
    "PYTORCH_ENABLE_MPS_FALLBACK",
)


@dataclass(frozen=True)
class Interpreter:
    # A folder of this run's own.
    scratch: Path
    python: str = sys.executable

    def command(self, module: str) -> list[str]:
        # -P keeps a stray keras.py in the current folder from being imported.
        return [self.python, "-P", "-m", module]

    @cached_property
    def software(self) -> Software:
        return Software.model_validate_json(self._ask())

    @cached_property
    def environment(self) -> dict[str, str]:
        variables = dict(self._importable)
        # TensorFlow stays on the CPU, with only a warning, when it misses one CUDA library.
        if any(name.startswith("nvidia-") for name in self.software.packages):
            folders = self._ask("--cuda-libraries").splitlines()
            folders.append(variables.get("LD_LIBRARY_PATH", ""))
            variables["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
        # The order in which NVML, and so the fingerprint, counts the cards.
        return variables | {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}

    @cached_property
    def _importable(self) -> dict[str, str]:
        variables = {name: text for name, text in os.environ.items() if name not in _OVERRIDDEN}
        if self.python != sys.executable:
            # Only macbench's own packages: the rest of this environment must not leak into that.
            lent = self.scratch / "packages"
            for package in (macbench_shared, macbench_workloads):
                shutil.copytree(package.__path__[0], lent / package.__name__, dirs_exist_ok=True)
            variables["PYTHONPATH"] = str(lent)
        return variables

    def _ask(self, *arguments: str) -> str:
        try:
            command = [*self.command("macbench_shared.environment"), *arguments]
            answer = shell.run(command, self._importable)
            answer.check_returncode()
        except (OSError, subprocess.SubprocessError) as error:
            raise UserError(
                f"{self.python} does not run as Python 3.11 or newer. "
                "Give the path of an environment's own python."
            ) from error
        return answer.stdout


def choose(scratch: Path, python: str | None) -> Interpreter:
    return Interpreter(scratch, str(Path(python).expanduser()) if python else sys.executable)
