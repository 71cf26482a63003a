"""Which machines count as the same hardware."""

import re
from dataclasses import dataclass

from macbench_shared.contract.machine import GIB, Gpu, Machine


@dataclass(frozen=True)
class Hardware:
    name: str
    chip: str
    cores: int | None
    form: str | None
    # What a batch must fit in.
    memory_gb: int | None


def hardware_of(machine: Machine, gpu: Gpu | None) -> Hardware:
    memory = machine.memory_bytes
    form = "virtual" if machine.virtual else machine.form
    if gpu is None:
        chip, cores = _tidy(machine.chip or "Unknown chip"), machine.cpu_cores
        size = f"{cores}-core CPU" if cores else "CPU"
        if machine.cpu_limit:
            size += f" limited to {machine.cpu_limit}"
    elif gpu.unified_memory:
        chip, cores = _tidy(gpu.name), gpu.cores
        size = f"{cores}-core GPU" if cores else "GPU"
    else:
        chip, cores, memory = _tidy(gpu.name), None, gpu.memory_bytes
        size = f"{round(memory / GIB)} GB" if memory else "GPU"
        if gpu.partition:
            size += " slice"
        if "Laptop" in chip and not machine.virtual:
            form = "laptop"
    name = f"{chip} ({size}, {form})" if form else f"{chip} ({size})"
    return Hardware(name, chip, cores, form, round(memory / GIB) if memory else None)


def _tidy(name: str) -> str:
    noise = r"\((R|TM|Virtual)\)| CPU\b| @ [\d.]+ ?GHz| \d+-Core Processor| Processor$"
    return " ".join(re.sub(noise, "", name).split()) or "Unknown chip"
