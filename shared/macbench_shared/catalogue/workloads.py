"""The workloads. A new one is a row here and a builder in the worker."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, Literal

from macbench_shared.catalogue.language import CONFIGS, Decoder, Finetune
from macbench_shared.errors import UserError

MB = 10**6
# A forward pass is 2 operations a multiply-accumulate, and the backward pass twice that.
FLOPS_PER_MAC = 6


@dataclass(frozen=True)
class Data:
    """What a workload trains on. Its kind decides the shape of a batch, and the loss."""

    kind: Literal["images", "masks", "tokens"]
    name: str
    train_samples: int = 3_200
    validation_samples: int = 320
    # Whether `train` reads it through tensorflow-datasets. Other data is generated.
    public: bool = False


@dataclass(frozen=True, kw_only=True)
class WorkloadSpec:
    id: str
    title: str
    suite: Literal["classic", "language"] = "classic"
    # MODULE:FUNCTION, which makes a Keras model from this spec.
    builder: str = ""
    # A language model's config.json, from which transformers and mlx-lm each build it.
    config: Mapping[str, Any] = field(default_factory=dict, hash=False)
    lora: bool = False
    checkpointing: bool = False
    data: Data
    input_shape: tuple[int, ...]
    classes: int
    batch_size: int
    optimizer: str = "adam"
    learning_rate: float = 1e-3
    parameters: int
    forward_macs: int
    # What one more sample in a batch adds to the worker's peak memory, on TensorFlow's CPU kernels.
    bytes_per_sample: int
    in_score: bool = False
    # Raise it when the model, data or optimiser changes: versions never rank together.
    version: int = 1

    @property
    def training_gflop(self) -> float:
        """The cost of training on one sample."""
        if self.sequence_length:
            return self.finetune().flops_per_token * self.sequence_length / 1e9
        return FLOPS_PER_MAC * self.forward_macs / 1e9

    @property
    def sequence_length(self) -> int | None:
        return self.input_shape[0] if self.suite == "language" else None

    @property
    def unit(self) -> str:
        return "tokens/s" if self.sequence_length else "samples/s"

    @property
    def longest_sequence(self) -> int | None:
        return Decoder.from_config(self.config).positions if self.config else None

    def finetune(
        self,
        batch_size: int | None = None,
        sequence_length: int | None = None,
        precision: str | None = None,
        checkpointing: bool | None = None,
    ) -> Finetune:
        """A language workload's training. What is not given is as the workload has it."""
        return Finetune(
            Decoder.from_config(self.config),
            self.lora,
            batch_size or self.batch_size,
            sequence_length or self.input_shape[0],
            precision or "bfloat16",
            self.checkpointing if checkpointing is None else checkpointing,
        )


def _language(
    model: str, title: str, batch: int, length: int, lora: bool = True, checkpointing: bool = False
) -> WorkloadSpec:
    decoder = Decoder.from_config(CONFIGS[model])
    finetune = Finetune(decoder, lora, batch, length, "float32", checkpointing)
    return WorkloadSpec(
        id=f"{model}-lora" if lora else model,
        title=title,
        suite="language",
        config=CONFIGS[model],
        lora=lora,
        checkpointing=checkpointing,
        data=Data("tokens", "tokens"),
        input_shape=(length,),
        classes=decoder.vocabulary,
        batch_size=batch,
        optimizer="adamw",
        learning_rate=1e-4,
        parameters=decoder.parameters,
        forward_macs=finetune.forward_macs_per_token * length,
        bytes_per_sample=finetune.activation_bytes() // batch,
    )


_CIFAR10 = Data("images", "cifar10", 50_000, 10_000, public=True)
_HANDS = Data("images", "rock_paper_scissors", 2_520, 372, public=True)
_MODELS = "macbench_workloads.keras.models."
# fmt: off
WORKLOADS = {spec.id: spec for spec in (
    WorkloadSpec(
        id="cifar10-tutorial", title="TensorFlow's CIFAR-10 tutorial", data=_CIFAR10,
        builder=_MODELS + "classifiers:tutorial", input_shape=(24, 24, 3), classes=10,
        batch_size=128, optimizer="sgd", learning_rate=0.01,
        parameters=1_068_298, forward_macs=18_470_784, bytes_per_sample=1 * MB),
    WorkloadSpec(
        id="cifar10-cnn", title="Seven convolutions on CIFAR-10", data=_CIFAR10, batch_size=64,
        builder=_MODELS + "classifiers:cifar10_cnn", input_shape=(32, 32, 3), classes=10,
        parameters=1_576_970, forward_macs=176_032_512, bytes_per_sample=4 * MB, in_score=True),
    WorkloadSpec(
        id="resnet50-cifar100", title="ResNet-50 on CIFAR-100", batch_size=128,
        data=Data("images", "cifar100", 50_000, 10_000, public=True),
        builder=_MODELS + "classifiers:resnet50", input_shape=(32, 32, 3), classes=100,
        parameters=23_792_612, forward_macs=78_897_152, bytes_per_sample=3 * MB),
    WorkloadSpec(
        id="rps-small", title="Rock-paper-scissors, few weights", data=_HANDS, batch_size=16,
        builder=_MODELS + "classifiers:rps_small", input_shape=(300, 300, 3), classes=3,
        parameters=749_091, forward_macs=11_204_754_368, bytes_per_sample=130 * MB, in_score=True),
    WorkloadSpec(
        id="rps-large", title="Rock-paper-scissors, many weights", data=_HANDS, batch_size=16,
        builder=_MODELS + "classifiers:rps_large", input_shape=(300, 300, 3), classes=3,
        parameters=170_305_283, forward_macs=6_626_083_200, bytes_per_sample=190 * MB),
    WorkloadSpec(
        id="vgg16", title="VGG-16", data=Data("images", "random"), batch_size=16, optimizer="sgd",
        builder=_MODELS + "classifiers:vgg16", input_shape=(224, 224, 3), classes=1000,
        parameters=138_357_544, forward_macs=15_470_264_320, bytes_per_sample=80 * MB,
        in_score=True),
    WorkloadSpec(
        id="unet-triangles", title="U-net that segments triangles", batch_size=16,
        data=Data("masks", "triangles", 500, 100), optimizer="nesterov", learning_rate=0.01,
        builder=_MODELS + "unet:build", input_shape=(512, 512, 1), classes=1,
        parameters=20_886_706, forward_macs=21_566_318_400, bytes_per_sample=520 * MB),
    WorkloadSpec(
        id="resnet50-imagenet", title="ResNet-50 at ImageNet's size", data=Data("images", "random"),
        builder=_MODELS + "classifiers:resnet50", input_shape=(224, 224, 3), classes=1000,
        batch_size=32, optimizer="momentum", learning_rate=0.01, in_score=True,
        parameters=25_636_712, forward_macs=3_857_973_248, bytes_per_sample=95 * MB),
    WorkloadSpec(
        id="transformer-lm", title="Six-block language model", data=Data("tokens", "tokens"),
        builder=_MODELS + "transformer:build", input_shape=(256,), classes=8192,
        batch_size=16, learning_rate=3e-4, in_score=True,
        parameters=17_037_312, forward_macs=3_825_205_248, bytes_per_sample=110 * MB),
    _language("smollm2-135m", "LoRA on SmolLM2 135M", batch=4, length=512),
    _language("qwen3-0.6b", "LoRA on Qwen3 0.6B", batch=1, length=1024),
    _language("qwen3-4b", "LoRA on Qwen3 4B", batch=1, length=1024, checkpointing=True),
    _language("llama-3.1-8b", "LoRA on Llama 3.1 8B", batch=1, length=1024, checkpointing=True),
    _language("gpt2-124m", "GPT-2 124M, every weight", batch=4, length=512, lora=False),
)}
# fmt: on
CLASSIC = tuple(workload.id for workload in WORKLOADS.values() if workload.suite == "classic")
QUICK = ("cifar10-tutorial", "cifar10-cnn")
# The language workload that is shown first: mlx-lm's default model.
HEADLINE = "qwen3-0.6b-lora"
SCORED = tuple(workload.id for workload in WORKLOADS.values() if workload.in_score)


def find_workload(name: str) -> WorkloadSpec:
    """Look a workload up by the id that a user typed."""
    if workload := WORKLOADS.get(name.strip().lower()):
        return workload
    close = get_close_matches(name.lower(), WORKLOADS, n=1)
    hint = f"Did you mean {close[0]}? " if close else ""
    raise UserError(f"Unknown workload {name[:60]!r}. {hint}Choose from: {', '.join(WORKLOADS)}.")
