"""What is wrong with a set-up, and the command that mends it. It imports no framework."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from macbench_agent.machine.doctor import gpus, installation
from macbench_agent.machine.doctor.findings import REINSTALL, Finding, Note
from macbench_agent.machine.doctor.imports import Trouble
from macbench_agent.machine.platforms import Platform
from macbench_shared.catalogue.backends import BACKENDS
from macbench_shared.catalogue.case import Case
from macbench_shared.contract.machine import Fingerprint, Software
from macbench_shared.errors import UserError


def diagnose(
    platform: Platform, environments: Sequence[Software], trouble: Trouble
) -> list[Finding]:
    """`trouble` is of the first environment. The others are the checkout's other back ends."""
    software, fingerprint = environments[0], platform.fingerprint()
    installed = [spec for spec in BACKENDS.values() if _is_in(environments, spec.id)]
    findings = [installation.ROSETTA if fingerprint.machine.rosetta else None]
    findings += [installation.old_macos(fingerprint, spec) for spec in installed]
    findings += [gpus.driver_fault(platform)]
    if installed and not software.framework_version("tensorflow"):
        names = " or ".join(spec.id for spec in installed)
        message = f"TensorFlow is not installed, so only --backend {names} works."
        findings.append(Note("no-tensorflow", message, f"To add it: {REINSTALL}"))
    else:
        findings += _tensorflow(software, trouble)
    findings += _gpus(platform, environments, trouble)
    findings += [note for each in environments for note in installation.ranking_notes(each)]
    findings += _macos_notes(fingerprint, [spec.id for spec in installed])
    if unused := re.search(r"To enable the following instructions: ([\w ]+),", trouble.log):
        message = (
            f"This TensorFlow build leaves {unused[1]} unused outside its matrix kernels, as the "
            "published wheels do everywhere."
        )
        remedy = "To see what a build of your own gains, give its python to `run --python`."
        findings.append(Note("unused-instructions", message, remedy))
    return list(dict.fromkeys(filter(None, findings)))


def require(fingerprint: Fingerprint, backend: str, suite: str) -> None:
    """Stop before measuring when every case would fail for one reason."""
    spec, software = BACKENDS[backend], fingerprint.software
    assert software
    if suite not in spec.libraries:
        able = " or ".join(each.id for each in BACKENDS.values() if suite in each.libraries)
        raise UserError(
            f"{spec.title} does not run the {suite} workloads. Leave --backend out, or give {able}."
        )
    if backend == "tensorflow" and (fault := installation.tensorflow_fault(software)):
        raise UserError(str(fault))
    if not installation.has(software, spec, suite):
        if fault := installation.uninstallable(fingerprint, spec):
            raise UserError(str(fault))
        raise UserError(
            f"The {backend} back end is not installed, or lacks "
            f"{' or '.join(spec.libraries[suite].packages)}. In the macbench checkout, run "
            f"`{spec.install_command}` or `pip install '.[{spec.extra}]'`."
        )


def explain_failure(
    platform: Platform, fingerprint: Fingerprint, case: Case, status: str
) -> str | None:
    """The likely reason that a case failed on a GPU which the system has."""
    spec, gpu = BACKENDS[case.backend], fingerprint.machine.gpus[case.gpu_index or 0]
    if finding := gpus.driver_fault(platform) or gpus.obstacle(fingerprint, spec, gpu):
        return str(finding)
    if status != "gpu_unavailable":
        return None
    return spec.gpu_remedy or str(gpus.unexplained(fingerprint, gpu))


def _is_in(environments: Sequence[Software], backend: str) -> bool:
    return any(software.framework_version(backend) for software in environments)


def _tensorflow(software: Software, trouble: Trouble) -> Iterator[Finding | None]:
    fault = installation.tensorflow_fault(software)
    if (error := trouble.errors.get("tensorflow")) and not fault:
        fault = Finding("import", f"TensorFlow cannot be imported: {error}", REINSTALL)
    yield from (fault, gpus.two_cudas(software))
    # A vendor's container brings a tensorflow-datasets of its own, which only `train` would use.
    vendors = "+" in (software.framework_version("tensorflow") or "")
    for finding in installation.dataset_faults(software.packages, trouble.errors.get("datasets")):
        yield replace(finding, level="note") if vendors else finding


def _gpus(
    platform: Platform, environments: Sequence[Software], trouble: Trouble
) -> Iterator[Finding]:
    obstacles = []
    for software in environments:
        fingerprint = platform.fingerprint(software)
        for spec in (spec for spec in BACKENDS.values() if software.framework_version(spec.id)):
            # What the import saw counts for more: CUDA may be installed outside Python.
            seen = trouble.gpus if spec.id == "tensorflow" and software is environments[0] else None
            for gpu in (gpu for gpu in fingerprint.machine.gpus if gpu.vendor in spec.gpu_vendors):
                obstacle = gpus.obstacle(fingerprint, spec, gpu)
                if seen and obstacle and obstacle.code in gpus.MISSING_PART:
                    obstacle = None
                elif seen == 0 and not obstacle:
                    obstacle = gpus.unexplained(fingerprint, gpu)
                obstacles.append(obstacle)
    # No build suits every card. That is no problem while some back end runs on some card.
    for obstacle in filter(None, obstacles):
        harmless = obstacle.code in gpus.WRONG_BUILD and None in obstacles
        yield replace(obstacle, level="note") if harmless else obstacle


def _macos_notes(fingerprint: Fingerprint, installed: Sequence[str]) -> Iterator[Finding]:
    """Which other back ends this macOS is too old for."""
    for spec in BACKENDS.values():
        wanted = "apple" in spec.gpu_vendors and spec.id not in installed
        if wanted and (too_old := installation.old_macos(fingerprint, spec)):
            yield replace(too_old, level="note")
