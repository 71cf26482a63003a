"""What is wrong with a set-up, and the command that mends it. It imports no framework."""

import json
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from macbench_agent.machine.interpreter import Interpreter
from macbench_agent.machine.platforms import Platform, shell
from macbench_agent.machine.redaction import redact
from macbench_shared.catalogue.backends import BACKENDS, release_of
from macbench_shared.contract.machine import Fingerprint, Software
from macbench_shared.contract.report import Case
from macbench_shared.errors import UserError

IMPORT_TIMEOUT_SECONDS = 180
# The TensorFlow releases whose symbols each tensorflow-metal finds.
METAL_PAIRS = {"1.2": ("2.18", "2.19"), "1.1": ("2.14", "2.15", "2.16", "2.17"), "1.0": ("2.13",)}
# TensorFlow's wheels up to 2.22 hold kernels for compute capabilities 6.0 to 9.0.
NEWEST_CAPABILITY = 9
REINSTALL = "In the macbench checkout, run `make install`."


@dataclass(frozen=True)
class Finding:
    code: str
    message: str
    remedy: str
    level: Literal["problem", "note"] = "problem"

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}"


Note = partial(Finding, level="note")
NO_DRIVER = Finding(
    "no-driver",
    "This machine has an NVIDIA card, but no working driver.",
    "Install one (on Ubuntu: `sudo ubuntu-drivers install`), restart, and run `make install`.",
)


@dataclass(frozen=True)
class Trouble:
    """What happened when the frameworks were really imported."""

    # Under "tensorflow" or "datasets".
    errors: dict[str, str] = field(default_factory=dict)
    gpus: int | None = None
    log: str = field(default="", repr=False)


def try_imports(interpreter: Interpreter) -> Trouble:
    answer_file = interpreter.scratch / "selftest"
    command = [*interpreter.command("macbench_workloads.keras.selftest"), str(answer_file)]
    try:
        ended = shell.run(command, interpreter.environment, IMPORT_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        return Trouble({"tensorflow": f"the import did not end within {IMPORT_TIMEOUT_SECONDS} s"})
    log = redact(ended.stdout + ended.stderr)
    if not answer_file.exists():
        last_words = log.strip().rpartition("\n")[2]
        error = f"the import ended Python (code {ended.returncode}) {last_words}"
        return Trouble({"tensorflow": error}, log=log)
    answer = json.loads(answer_file.read_text(encoding="utf-8"))
    errors = {name: redact(text)[:300] for name, text in answer["errors"].items()}
    return Trouble(errors, answer["gpus"], log)


def diagnose(platform: Platform, fingerprint: Fingerprint, trouble: Trouble) -> list[Finding]:
    software = _software(fingerprint)
    installed = [name for name in BACKENDS if software.framework_version(name)]
    if installed and "tensorflow" not in installed:
        message = f"TensorFlow is not installed, so only --backend {' or '.join(installed)} works."
        return [Note("no-tensorflow", message, f"To add it: {REINSTALL}")]
    gpu = list(_gpu(platform, fingerprint))
    findings = [*_installation(fingerprint), *gpu, *_datasets(software, trouble), *_build(software)]
    codes = {finding.code for finding in findings}
    if "tensorflow" in trouble.errors and not codes & {"python", "no-tensorflow", "metal-mismatch"}:
        message = f"TensorFlow cannot be imported: {trouble.errors['tensorflow']}"
        findings.append(Finding("import", message, REINSTALL))
    if trouble.gpus == 0 and not gpu and any(g.vendor != "other" for g in fingerprint.machine.gpus):
        findings.append(_unexplained_gpu(fingerprint))
    if unused := re.search(r"To enable the following instructions: ([\w ]+),", trouble.log):
        findings.append(
            Note(
                "unused-instructions",
                f"This TensorFlow build leaves {unused[1]} unused outside its "
                "matrix kernels, as the published wheels do everywhere.",
                "To see what a build of your own gains: `macbench-agent run --python PATH`.",
            )
        )
    return findings


def require(fingerprint: Fingerprint, backend: str, suite: str) -> None:
    """Stop before measuring when every case would fail for one reason."""
    for finding in _installation(fingerprint) if backend == "tensorflow" else ():
        if finding.code != "rosetta":
            raise UserError(str(finding))
    spec, software = BACKENDS[backend], _software(fingerprint)
    needed = spec.libraries[suite].packages
    if not (software.framework_version(backend) and set(needed) <= set(software.packages)):
        raise UserError(
            f"The {backend} back end is not installed, or lacks {' or '.join(needed)}. In the "
            f"macbench checkout, run `make install EXTRAS={spec.extra}` or "
            f"`pip install '.[{spec.extra}]'`."
        )


def explain_failure(
    platform: Platform, fingerprint: Fingerprint, case: Case, status: str
) -> str | None:
    """The likely reason that a case failed on a GPU which the system has."""
    if case.backend == "tensorflow" and (finding := next(_gpu(platform, fingerprint), None)):
        return str(finding)
    if status == "crashed":
        return None
    return BACKENDS[case.backend].gpu_remedy or str(_unexplained_gpu(fingerprint))


def _software(fingerprint: Fingerprint) -> Software:
    assert fingerprint.software, "a replayed fingerprint cannot be diagnosed"
    return fingerprint.software


def _installation(fingerprint: Fingerprint) -> Iterator[Finding]:
    software = _software(fingerprint)
    tensorflow, python = software.framework_version("tensorflow"), release_of(software.python)
    plugin = software.packages.get("tensorflow-metal", "")
    pairs = METAL_PAIRS.get(release_of(plugin))
    if fingerprint.machine.rosetta:
        yield Finding(
            "rosetta",
            "This Python is an Intel build under Rosetta: it is slow and cannot use the GPU.",
            "Run `arch -arm64 make install`, which fetches an arm64 Python.",
        )
    if not tensorflow and python not in ("3.11", "3.12"):
        yield Finding(
            "python",
            f"The suite's TensorFlow and its Metal plug-in do not exist for Python {python}.",
            "In the macbench checkout, run `make install`, which fetches Python 3.12.",
        )
    elif not tensorflow:
        yield Finding(
            "no-tensorflow",
            "TensorFlow is not installed.",
            "In the macbench checkout, run `make install` or `pip install '.[agent]'`.",
        )
    elif pairs and release_of(tensorflow) not in pairs:
        yield Finding(
            "metal-mismatch",
            f"tensorflow-metal {plugin} cannot load into TensorFlow {tensorflow}, "
            "which stops CPU runs too.",
            "Run `pip install tensorflow==2.19.1 tensorflow-metal==1.2.0`.",
        )


def _gpu(platform: Platform, fingerprint: Fingerprint) -> Iterator[Finding]:
    packages = _software(fingerprint).packages
    vendors = {gpu.vendor for gpu in fingerprint.machine.gpus}
    if fingerprint.system.os == "windows":
        yield Finding(
            "native-windows",
            "TensorFlow has not used GPUs on native Windows since 2.10.",
            "Run `wsl --install`, and install macbench inside WSL2.",
            "problem" if "nvidia" in vendors else "note",
        )
        return
    if platform.has_driverless_card():
        yield NO_DRIVER
    if "apple" in vendors and packages.keys().isdisjoint(BACKENDS["tensorflow"].plugins):
        yield Finding(
            "no-metal",
            "The Metal plug-in is not installed, so TensorFlow cannot see the GPU.",
            "On an arm64 Python 3.11 or 3.12, run "
            "`pip install tensorflow==2.19.1 tensorflow-metal==1.2.0`.",
        )
    for gpu in fingerprint.machine.gpus:
        if float(gpu.compute_capability or 0) >= NEWEST_CAPABILITY + 1:
            yield Finding(
                "card-too-new",
                f"{gpu.name} (compute capability {gpu.compute_capability}) is newer than "
                "TensorFlow's wheels are built for.",
                "Use NVIDIA's TensorFlow container, or `macbench-agent submit --backend torch`.",
            )
    if "nvidia" in vendors and "nvidia-cudnn-cu12" not in packages:
        yield Finding(
            "no-cuda",
            "The CUDA libraries are not installed in this environment.",
            "Run `make install`, or `pip install 'tensorflow[and-cuda]==2.19.1'`.",
        )
    if {"nvidia-cudnn-cu12", "nvidia-cudnn-cu13"} <= set(packages):
        yield Finding(
            "two-cudas",
            "TensorFlow's and PyTorch's CUDA libraries are both here, and may clash.",
            "Run `rm -r .venv && make install torch`, which keeps them apart.",
        )


def _unexplained_gpu(fingerprint: Fingerprint) -> Finding:
    if any(gpu.vendor == "apple" for gpu in fingerprint.machine.gpus):
        cause = "The Metal plug-in probably did not load."
    else:
        cause = (
            f"A CUDA library probably did not load, or driver {fingerprint.system.nvidia_driver} "
            "is older than it needs."
        )
    return Finding(
        "gpu-unseen",
        f"The system has a GPU that the framework does not use. {cause}",
        "`macbench-agent doctor --capture DIR` saves the framework's own messages.",
    )


def _datasets(software: Software, trouble: Trouble) -> Iterator[Finding]:
    if "tensorflow-datasets" in software.packages:
        known = list(_dataset_faults(software.packages))
        yield from known
        if (error := trouble.errors.get("datasets")) and not known:
            message = f"tensorflow-datasets, which `train` needs, fails: {error}"
            yield Finding("datasets", message, REINSTALL)


def _dataset_faults(packages: dict[str, str]) -> Iterator[Finding]:
    def release(name: str) -> list[int]:
        return [int(part) for part in re.findall(r"\d+", packages.get(name, "0"))[:2]]

    if release("tensorflow-metadata") >= [1, 18] and release("protobuf") < [6]:
        yield Finding(
            "datasets-protobuf",
            f"tensorflow-metadata {packages['tensorflow-metadata']} needs a newer protobuf than "
            "TensorFlow allows, so tensorflow-datasets imports without `load`.",
            "Run `pip install 'tensorflow-metadata<1.18'`.",
        )
    if "importlib-resources" not in packages:
        yield Finding(
            "datasets-resources",
            "tensorflow-datasets needs importlib_resources to download, but does not install it.",
            "Run `pip install importlib_resources`.",
        )


def _build(software: Software) -> Iterator[Finding]:
    tensorflow, keras = software.framework_version("tensorflow"), software.packages.get("keras", "")
    for name in software.other_builds:
        yield Note(
            "other-build",
            f"{name} is self-built or not its makers' wheel, so its results rank behind a filter.",
            "For the main ranking, run `make install` in a fresh checkout.",
        )
    suite = BACKENDS["tensorflow"].release, BACKENDS["tensorflow"].libraries["classic"].release
    if tensorflow and (release_of(tensorflow), release_of(keras)) != suite:
        yield Note(
            "other-release",
            f"TensorFlow {tensorflow} with Keras {keras} is not the suite's release "
            f"({suite[0]} with {suite[1]}), so its results rank behind a filter.",
            f"Intel Macs have nothing newer than 2.16. Elsewhere: {REINSTALL}",
        )
