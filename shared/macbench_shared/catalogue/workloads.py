"""The workloads and framework releases that make results comparable."""

from dataclasses import dataclass
from difflib import get_close_matches

from macbench_shared.errors import UserError

MB = 10**6
# A forward pass is 2 operations a multiply-accumulate, and the backward pass twice that.
FLOPS_PER_MAC = 6


@dataclass(frozen=True)
class Workload:
    id: str
    title: str
    input_shape: tuple[int, ...]
    classes: int
    batch_size: int
    optimizer: str
    learning_rate: float
    parameters: int
    forward_macs: int
    dataset: str
    train_samples: int
    validation_samples: int
    # What one more sample in a batch adds to the worker's peak memory, on TensorFlow's CPU kernels.
    bytes_per_sample: int
    in_score: bool = False
    # Raise it when the model, data or optimiser changes: versions never rank together.
    version: int = 1

    @property
    def training_gflop(self) -> float:
        """The cost of training on one sample."""
        return FLOPS_PER_MAC * self.forward_macs / 1e9


# fmt: off
WORKLOADS = {workload.id: workload for workload in (
    Workload("cifar10-tutorial", "TensorFlow's CIFAR-10 tutorial", (24, 24, 3), 10, 128,
             "sgd", 0.01, 1_068_298, 18_470_784, "cifar10", 50_000, 10_000, 1 * MB),
    Workload("cifar10-cnn", "Seven convolutions on CIFAR-10", (32, 32, 3), 10, 64,
             "adam", 1e-3, 1_576_970, 176_032_512, "cifar10", 50_000, 10_000, 4 * MB, True),
    Workload("resnet50-cifar100", "ResNet-50 on CIFAR-100", (32, 32, 3), 100, 128,
             "adam", 1e-3, 23_792_612, 78_897_152, "cifar100", 50_000, 10_000, 3 * MB),
    Workload("rps-small", "Rock-paper-scissors, few weights", (300, 300, 3), 3, 16,
             "adam", 1e-3, 749_091, 11_204_754_368, "rock_paper_scissors", 2_520, 372,
             130 * MB, True),
    Workload("rps-large", "Rock-paper-scissors, many weights", (300, 300, 3), 3, 16,
             "adam", 1e-3, 170_305_283, 6_626_083_200, "rock_paper_scissors", 2_520, 372,
             190 * MB),
    Workload("vgg16", "VGG-16", (224, 224, 3), 1000, 16,
             "sgd", 1e-3, 138_357_544, 15_470_264_320, "random", 3_200, 320, 80 * MB, True),
    Workload("unet-triangles", "U-net that segments triangles", (512, 512, 1), 1, 16,
             "nesterov", 0.01, 20_886_706, 21_566_318_400, "triangles", 500, 100, 520 * MB),
    Workload("resnet50-imagenet", "ResNet-50 at ImageNet's size", (224, 224, 3), 1000, 32,
             "momentum", 0.01, 25_636_712, 3_857_973_248, "random", 3_200, 320, 95 * MB, True),
    Workload("transformer-lm", "Six-block language model", (256,), 8192, 16,
             "adam", 3e-4, 17_037_312, 3_825_205_248, "tokens", 3_200, 320, 110 * MB, True),
)}
# fmt: on
PUBLIC_DATASETS = ("cifar10", "cifar100", "rock_paper_scissors")
QUICK = ("cifar10-tutorial", "cifar10-cnn")
SCORED = tuple(workload.id for workload in WORKLOADS.values() if workload.in_score)

# The releases that rank by default, as major.minor. Others are kept behind a filter.
KERAS_RELEASE = "3.16"
FRAMEWORK_RELEASES = {"tensorflow": "2.19", "torch": "2.13", "jax": "0.10", "mlx": "0.32"}


def find_workload(name: str) -> Workload:
    """Look a workload up by the id that a user typed."""
    if workload := WORKLOADS.get(name.strip().lower()):
        return workload
    close = get_close_matches(name.lower(), WORKLOADS, n=1)
    hint = f"Did you mean {close[0]}? " if close else ""
    raise UserError(f"Unknown workload {name[:60]!r}. {hint}Choose from: {', '.join(WORKLOADS)}.")


def release_of(version: str) -> str:
    """`2.19.1` is release `2.19`."""
    return ".".join(version.split(".")[:2])
