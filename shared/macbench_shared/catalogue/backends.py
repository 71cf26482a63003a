"""The back ends. A new one is a row here and a module in the worker. Standard library only."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Library:
    """What one suite's models are written in."""

    # What must be installed besides the framework, and the release of the first that is ranked.
    packages: tuple[str, ...]
    release: str
    # The worker's module that trains them on this back end.
    module: str
    # What QLoRA needs besides.
    qlora_packages: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class CudaBuild:
    """One published build of a framework, and the GPUs that it has kernels for."""

    title: str
    least_capability: float
    below_capability: float = math.inf
    least_driver: int
    on_arm: bool = True
    # What follows "+" in its version, which is also uv's name for it.
    tag: str | None = None
    # Distributions that show this build to be the installed one, where its version has no tag.
    libraries: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class BackendSpec:
    id: str
    title: str
    # The names under which the framework is distributed, and the release that ranks by default.
    distributions: tuple[str, ...]
    release: str
    # By suite. A suite that is not here does not run on this back end.
    libraries: Mapping[str, Library]
    # The extra of pyproject.toml that installs it.
    extra: str
    # The extra that adds its CUDA libraries, where they are not part of the framework.
    cuda_extra: str | None = None
    # Roughly how much disk its environment takes, without and with CUDA's libraries.
    disk_gb: float = 1
    cuda_disk_gb: float = 6
    gpu_vendors: tuple[str, ...] = ()
    gpu_on_windows: bool = False
    # The vendors on whose GPUs it is the first choice, where the default back end cannot run.
    fastest_on: tuple[str, ...] = ()
    # Whether it is known to train on the paravirtual GPU of a virtual Mac.
    on_virtual_apple_gpu: bool = False
    # The least macOS on Apple Silicon, and its own least release that computes rightly there.
    least_macos: str = "0"
    least_release_on_metal: str = "0"
    # The one that a plain install brings comes first.
    cuda_builds: tuple[CudaBuild, ...] = ()
    # It needs one of these distributions to use an NVIDIA GPU.
    cuda_packages: tuple[str, ...] = ()
    # Plug-ins that drive an Apple GPU for it, each with the release that ranks by default.
    plugins: Mapping[str, str] = field(default_factory=dict)
    # What to do when it does not see a GPU that the system has.
    gpu_remedy: str = ""
    # The fields of `Settings` that it can switch, besides the precision.
    switches: tuple[str, ...] = ()

    @property
    def install_command(self) -> str:
        return f"macbench-agent install {self.id}"


def _keras(backend: str, *companions: str) -> Library:
    return Library(("keras", *companions), "3.16", f"macbench_workloads.keras.backends.{backend}")


# fmt: off
BACKENDS = {spec.id: spec for spec in (
    BackendSpec(
        id="tensorflow", title="TensorFlow", release="2.19", extra="agent", cuda_extra="cuda",
        disk_gb=2.5, cuda_disk_gb=7,
        distributions=("tensorflow", "tensorflow-cpu", "tensorflow-macos", "tf-nightly"),
        libraries={"classic": _keras("tensorflow")}, gpu_vendors=("apple", "nvidia"),
        plugins={"tensorflow-metal": "1.2", "metal-pluggable-device": ""},
        least_macos="12.1", cuda_packages=("nvidia-cudnn-cu12",),
        cuda_builds=(CudaBuild(title="CUDA 12.5", least_capability=6.0, below_capability=10.0,
                               least_driver=525, on_arm=False),),
        switches=("onednn", "tf32", "xla", "fused_optimizer", "steps_per_call",
                  "intra_op_threads", "inter_op_threads"),
    ),
    BackendSpec(
        id="torch", title="PyTorch", distributions=("torch",), release="2.14", extra="torch",
        disk_gb=1.3, cuda_disk_gb=6,
        libraries={
            "classic": _keras("torch"),
            "language": Library(("transformers", "peft"), "5.27",
                                "macbench_workloads.torch.language", ("bitsandbytes",)),
            "module": Library((), "", "macbench_workloads.torch.modules"),
        },
        gpu_vendors=("apple", "nvidia"), gpu_on_windows=True,
        fastest_on=("nvidia",), least_macos="14.0", least_release_on_metal="2.14",
        # From PyTorch's RELEASE.md. The last build for CUDA 12.8 is of release 2.11.
        cuda_builds=(
            CudaBuild(title="CUDA 13", tag="cu130", least_capability=7.5, least_driver=580,
                      libraries=("nvidia-cudnn-cu13",)),
            CudaBuild(title="CUDA 12.6", tag="cu126", least_capability=5.0, below_capability=10.0,
                      least_driver=525),
            CudaBuild(title="CUDA 12.8", tag="cu128", least_capability=7.5, least_driver=570),
        ),
        gpu_remedy="PyTorch needs a build that suits the GPU and its driver. Run "
        "`macbench-agent install torch`.",
        switches=("tf32", "intra_op_threads", "attention", "checkpointing", "compiled",
                  "fused_optimizer"),
    ),
    BackendSpec(
        id="jax", title="JAX", distributions=("jaxlib",), release="0.10", extra="jax",
        cuda_extra="jax-cuda", disk_gb=0.6, cuda_disk_gb=5,
        libraries={"classic": _keras("jax")}, gpu_vendors=("nvidia",),
        cuda_packages=("jax-cuda12-plugin", "jax-cuda13-plugin"),
        gpu_remedy="JAX needs its CUDA plug-in. Run `macbench-agent install jax`.",
        switches=("tf32", "steps_per_call"),
    ),
    BackendSpec(
        id="mlx", title="MLX", distributions=("mlx",), release="0.32", extra="mlx",
        disk_gb=0.5,
        libraries={
            "classic": _keras("mlx", "keras-mlx"),
            "language": Library(("mlx-lm",), "0.32", "macbench_workloads.mlx.language"),
            "module": Library((), "", "macbench_workloads.mlx.modules"),
        },
        gpu_vendors=("apple",), fastest_on=("apple",), least_macos="14.0",
        on_virtual_apple_gpu=True,
        gpu_remedy="MLX needs an arm64 Python. Run `macbench-agent install mlx --force`.",
        switches=("tf32", "checkpointing"),
    ),
)}
# fmt: on
DEFAULT_BACKEND = "tensorflow"


def release_of(version: str) -> str:
    """`2.19.1` is release `2.19`."""
    return ".".join(version.split(".")[:2])


def numbers_of(version: str) -> list[int]:
    """A release as numbers that compare: `14` and `14.0.1` are both [14, 0]."""
    return [*map(int, re.findall(r"[0-9]+", version)), 0, 0][:2]
