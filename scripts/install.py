"""For the Makefile: installs a back end, or the one that a suite needs on this machine.

TensorFlow lives in .venv. Each other back end gets .tools/envs/NAME, where the agent finds it.
"""

import argparse
import hashlib
import shlex
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from macbench_agent.machine import platforms
from macbench_agent.machine.doctor import gpus, installation
from macbench_agent.measure import devices
from macbench_shared.catalogue.backends import BACKENDS, DEFAULT_BACKEND
from macbench_shared.errors import UserError


@dataclass(frozen=True)
class Plan:
    reason: str = ""
    folder: str = ".venv"
    commands: list[list[str]] = field(default_factory=list)


def plan(platform: platforms.Platform, name: str, uv: str = "uv", torch: str = "") -> Plan:
    """`name` is a back end or a suite. `torch` is a release of it to take from pip."""
    fingerprint, gpu = platform.fingerprint(), devices.gpu_named(platform, None)
    spec = BACKENDS.get(name) or BACKENDS[devices.choose_backend(fingerprint, name, gpu)]
    if fault := installation.uninstallable(fingerprint, spec):
        raise UserError(str(fault))
    card = gpu if gpu and gpu.vendor == "nvidia" else None
    build = card and gpus.build_for(fingerprint, spec, card)
    if name == "classic" and not build:
        # .venv has all that a Mac or a CPU needs. The agent explains a card that no build suits.
        return Plan()
    reason = f"Installing {spec.title}"
    reason += f" with {build.title}, for {card.name}." if card and build else "."
    if spec.id == DEFAULT_BACKEND:
        return Plan(reason, commands=[[uv, "sync", "--quiet", "--inexact", "--extra", "cuda"]])
    if name == "classic" and card:
        reason += f" {gpus.obstacle(fingerprint, BACKENDS[DEFAULT_BACKEND], card).message}"
    folder = f".tools/envs/{spec.id}"
    commands = [
        [uv, "venv", "--quiet", "--clear", "--seed", "--python", ".venv/bin/python", folder]
    ]
    if spec.id == "torch" and torch:
        # pip, unlike uv, honours a local CPU build in PIP_FIND_LINKS or PIP_EXTRA_INDEX_URL.
        commands.append([f"{folder}/bin/pip", "install", "--quiet", f"torch=={torch}"])
    install = [uv, "pip", "install", "--quiet", "--python", folder, "-e", f".[{spec.extra}]"]
    if build and build is not spec.cuda_builds[0]:
        install += ["--torch-backend", build.tag]
    if card and spec.id == "jax":
        install.append("jax[cuda12]")
    return Plan(reason, folder, [*commands, install])


def carry_out(plan: Plan) -> None:
    """A folder's `ready` says how it was made, so that a new card or new pins make it anew."""
    ready, pins = Path(plan.folder, "ready"), hashlib.sha256(Path("pyproject.toml").read_bytes())
    record = {pins.hexdigest(), *(shlex.join(command[1:]) for command in plan.commands)}
    made = ready.exists() and record <= set(ready.read_text().splitlines())
    # Syncing .venv again is quick, and mends it. The others would be cleared.
    if not plan.commands or (made and plan.folder != ".venv"):
        return
    if not made:
        print(f"{plan.reason} This may download gigabytes, into {plan.folder}.", flush=True)
    for command in plan.commands:
        if subprocess.run(command).returncode:
            raise UserError(f"`{shlex.join(command)}` failed. Its own message is above.")
    ready.write_text("\n".join(sorted(record)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=["classic", "language", *BACKENDS])
    parser.add_argument("--uv", default="uv")
    parser.add_argument("--torch", default="")
    arguments, platform = parser.parse_args(), platforms.current()
    try:
        for name in arguments.names:
            carry_out(plan(platform, name, arguments.uv, arguments.torch))
            if name in BACKENDS:
                print(f"Measure with: .venv/bin/macbench-agent submit --backend {name}")
    except UserError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
