"""What is wrong with a set-up, and the command that mends it. It imports no framework."""

import json
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from macbench_agent.machine import linux
from macbench_agent.machine.interpreter import Interpreter
from macbench_agent.machine.redaction import redact
from macbench_shared.catalogue.workloads import FRAMEWORK_RELEASES, KERAS_RELEASE, release_of
from macbench_shared.contract.machine import Fingerprint
from macbench_shared.errors import UserError

IMPORT_TIMEOUT_SECONDS = 180
# The TensorFlow releases whose symbols each tensorflow-metal finds.
METAL_PAIRS = {"1.2": ("2.18", "2.19"), "1.1": ("2.14", "2.15", "2.16", "2.17"), "1.0": ("2.13",)}
# TensorFlow's wheels up to 2.22 hold kernels for compute capabilities 6.0 to 9.0.
NEWEST_CAPABILITY = 9
GPU_BUILDS = {
    "torch": "This is probably a CPU build, or the driver is too old for it: run the command that "
    "pytorch.org/get-started gives for your CUDA release, or add --device cpu.",
    "jax": "JAX needs its CUDA plug-in: run `make jax`, or `pip install 'jax[cuda12]~=0.10.0'`.",
    "mlx": "MLX needs macOS 14 and an arm64 Python: run `arch -arm64 make install EXTRAS=mlx`.",
}
REINSTALL = "In the macbench checkout, run `make install`."


@dataclass(frozen=True)
class Finding:
    code: str
    level: Literal["problem", "note"]
    message: str
    remedy: str


@dataclass(frozen=True)
class Trouble:
    """What happened when the frameworks were really imported. All None if they were not."""

    tensorflow_error: str | None = None
    datasets_error: str | None = None
    gpus: int | None = None
    unused_instructions: str | None = None
    log: str = field(default="", repr=False)


def try_imports(interpreter: Interpreter) -> Trouble:
    answer_file = interpreter.scratch / "selftest"
    try:
        ended = subprocess.run(
            [*interpreter.command("macbench_workloads.keras.selftest"), str(answer_file)],
            env=interpreter.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=IMPORT_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return Trouble(f"the import did not end within {IMPORT_TIMEOUT_SECONDS} s")
    log = redact(ended.stdout)
    if not answer_file.exists():
        last_words = log.strip().rpartition("\n")[2]
        return Trouble(f"the import ended Python (code {ended.returncode}) {last_words}", log=log)
    answer = json.loads(answer_file.read_text(encoding="utf-8"))
    errors = {name: redact(text)[:300] for name, text in answer["errors"].items()}
    unused = re.search(r"To enable the following instructions: ([\w ]+),", log)
    return Trouble(
        errors.get("tensorflow"),
        errors.get("datasets"),
        answer["gpus"],
        unused[1] if unused else None,
        log,
    )


def diagnose(found: Fingerprint, trouble: Trouble) -> list[Finding]:
    others = [name for name in GPU_BUILDS if _version(found, name)]
    if others and not _version(found):
        message = f"TensorFlow is not installed, so only --backend {' or '.join(others)} works."
        return [Finding("no-tensorflow", "note", message, f"To add it: {REINSTALL}")]
    findings = [*_installation(found), *_gpu(found), *_datasets(found, trouble), *_build(found)]
    codes = {finding.code for finding in findings}
    if trouble.tensorflow_error and not codes & {"python", "no-tensorflow", "metal-mismatch"}:
        message = f"TensorFlow cannot be imported: {trouble.tensorflow_error}"
        findings.append(Finding("import", "problem", message, REINSTALL))
    if trouble.gpus == 0 and _wants_gpu(found) and not any(_gpu(found)):
        findings.append(_unexplained_gpu(found))
    if trouble.unused_instructions:
        findings.append(
            Finding(
                "unused-instructions",
                "note",
                f"This TensorFlow build leaves {trouble.unused_instructions} unused outside its "
                "matrix kernels, as the published wheels do everywhere.",
                "To see what a build of your own gains: `macbench-agent run --python PATH`.",
            )
        )
    return findings


def require(found: Fingerprint, backend: str) -> None:
    """Stop before measuring when every case would fail for one reason."""
    if backend == "tensorflow":
        for finding in _installation(found):
            if finding.code != "rosetta":
                raise UserError(f"{finding.message} {finding.remedy}")
    needed = ["keras", "keras-mlx"] if backend == "mlx" else ["keras"]
    if not (_version(found, backend) and set(needed) <= set(_packages(found))):
        extra = "agent" if backend == "tensorflow" else backend
        raise UserError(
            f"The {backend} back end is not installed, or lacks Keras. In the macbench checkout, "
            f"run `make install EXTRAS={extra}` or `pip install '.[{extra}]'`."
        )


def gpu_cause(found: Fingerprint, backend: str, status: str) -> str | None:
    """The likely reason that a case failed on a GPU which the system has."""
    if backend != "tensorflow":
        return None if status == "crashed" else GPU_BUILDS[backend]
    finding = next(_gpu(found), None)
    if finding is None and status != "crashed":
        finding = _unexplained_gpu(found)
    return f"{finding.message} {finding.remedy}" if finding else None


def unseen_card(found: Fingerprint) -> Finding | None:
    """An NVIDIA card that not even the driver shows."""
    if found.system.os != "linux" or found.system.nvidia_driver or not linux.has_nvidia_card():
        return None
    return Finding(
        "no-driver",
        "problem",
        "This machine has an NVIDIA card, but no working driver.",
        "Install one (on Ubuntu: `sudo ubuntu-drivers install`), restart, and run `make install`.",
    )


def _packages(found: Fingerprint) -> dict[str, str]:
    return found.software.packages if found.software else {}


def _version(found: Fingerprint, backend: str = "tensorflow") -> str | None:
    return found.software.framework_version(backend) if found.software else None


def _wants_gpu(found: Fingerprint) -> bool:
    return any(gpu.vendor != "other" for gpu in found.machine.gpus)


def _installation(found: Fingerprint) -> Iterator[Finding]:
    tensorflow, plugin = _version(found), _packages(found).get("tensorflow-metal")
    python = release_of(found.software.python) if found.software else "3.12"
    if found.machine.rosetta:
        yield Finding(
            "rosetta",
            "problem",
            "This Python is an Intel build under Rosetta: it is slow and cannot use the GPU.",
            "Run `arch -arm64 make install`, which fetches an arm64 Python.",
        )
    if not tensorflow and python not in ("3.11", "3.12"):
        yield Finding(
            "python",
            "problem",
            f"The suite's TensorFlow and its Metal plug-in do not exist for Python {python}.",
            "In the macbench checkout, run `make install`, which fetches Python 3.12.",
        )
    elif not tensorflow:
        yield Finding(
            "no-tensorflow",
            "problem",
            "TensorFlow is not installed.",
            "In the macbench checkout, run `make install` or `pip install '.[agent]'`.",
        )
    elif plugin and release_of(tensorflow) not in METAL_PAIRS.get(
        release_of(plugin), (release_of(tensorflow),)
    ):
        yield Finding(
            "metal-mismatch",
            "problem",
            f"tensorflow-metal {plugin} cannot load into TensorFlow {tensorflow}, "
            "which stops CPU runs too.",
            "Run `pip install tensorflow==2.19.1 tensorflow-metal==1.2.0`.",
        )


def _gpu(found: Fingerprint) -> Iterator[Finding]:
    packages, vendors = _packages(found), {gpu.vendor for gpu in found.machine.gpus}
    if found.system.os == "windows":
        yield Finding(
            "native-windows",
            "problem" if "nvidia" in vendors else "note",
            "TensorFlow has not used GPUs on native Windows since 2.10.",
            "Run `wsl --install`, and install macbench inside WSL2.",
        )
        return
    if card := unseen_card(found):
        yield card
    if "apple" in vendors and not {"tensorflow-metal", "metal-pluggable-device"} & set(packages):
        yield Finding(
            "no-metal",
            "problem",
            "The Metal plug-in is not installed, so TensorFlow cannot see the GPU.",
            "On an arm64 Python 3.11 or 3.12, run "
            "`pip install tensorflow==2.19.1 tensorflow-metal==1.2.0`.",
        )
    for gpu in found.machine.gpus:
        if int((gpu.compute_capability or "0").split(".")[0]) > NEWEST_CAPABILITY:
            yield Finding(
                "card-too-new",
                "problem",
                f"{gpu.name} (compute capability {gpu.compute_capability}) is newer than "
                "TensorFlow's wheels are built for.",
                "Use NVIDIA's TensorFlow container, or `macbench-agent submit --backend torch`.",
            )
    if "nvidia" in vendors and "nvidia-cudnn-cu12" not in packages:
        yield Finding(
            "no-cuda",
            "problem",
            "The CUDA libraries are not installed in this environment.",
            "Run `make install`, or `pip install 'tensorflow[and-cuda]==2.19.1'`.",
        )
    if {"nvidia-cudnn-cu12", "nvidia-cudnn-cu13"} <= set(packages):
        yield Finding(
            "two-cudas",
            "problem",
            "TensorFlow's and PyTorch's CUDA libraries are both here, and may clash.",
            "Run `rm -r .venv && make install torch`, which keeps them apart.",
        )


def _unexplained_gpu(found: Fingerprint) -> Finding:
    if any(gpu.vendor == "apple" for gpu in found.machine.gpus):
        cause = "The Metal plug-in probably did not load."
    else:
        cause = (
            f"A CUDA library probably did not load, or driver {found.system.nvidia_driver} "
            "is older than it needs."
        )
    return Finding(
        "gpu-unseen",
        "problem",
        f"The system has a GPU that the framework does not use. {cause}",
        "`macbench-agent doctor --capture DIR` saves the framework's own messages.",
    )


def _datasets(found: Fingerprint, trouble: Trouble) -> Iterator[Finding]:
    packages = _packages(found)
    if "tensorflow-datasets" not in packages:
        return
    known = list(_dataset_faults(packages))
    yield from known
    if trouble.datasets_error and not known:
        message = f"tensorflow-datasets, which `train` needs, fails: {trouble.datasets_error}"
        yield Finding("datasets", "problem", message, REINSTALL)


def _dataset_faults(packages: dict[str, str]) -> Iterator[Finding]:
    def release(name: str) -> list[int]:
        return [int(part) for part in re.findall(r"\d+", packages.get(name, "0"))[:2]]

    if release("tensorflow-metadata") >= [1, 18] and release("protobuf") < [6]:
        yield Finding(
            "datasets-protobuf",
            "problem",
            f"tensorflow-metadata {packages['tensorflow-metadata']} needs a newer protobuf than "
            "TensorFlow allows, so tensorflow-datasets imports without `load`.",
            "Run `pip install 'tensorflow-metadata<1.18'`.",
        )
    if "importlib-resources" not in packages:
        yield Finding(
            "datasets-resources",
            "problem",
            "tensorflow-datasets needs importlib_resources to download, but does not install it.",
            "Run `pip install importlib_resources`.",
        )


def _build(found: Fingerprint) -> Iterator[Finding]:
    tensorflow, keras = _version(found), _packages(found).get("keras", "")
    for name in found.software.other_builds if found.software else ():
        yield Finding(
            "other-build",
            "note",
            f"{name} is self-built or not its makers' wheel, so its results rank behind a filter.",
            "For the main ranking, run `make install` in a fresh checkout.",
        )
    suite = FRAMEWORK_RELEASES["tensorflow"], KERAS_RELEASE
    if tensorflow and (release_of(tensorflow), release_of(keras)) != suite:
        yield Finding(
            "other-release",
            "note",
            f"TensorFlow {tensorflow} with Keras {keras} is not the suite's release "
            f"({suite[0]} with {suite[1]}), so its results rank behind a filter.",
            f"Intel Macs have nothing newer than 2.16. Elsewhere: {REINSTALL}",
        )
