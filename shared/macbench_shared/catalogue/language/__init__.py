"""Causal language models: their shapes, and what training one costs in arithmetic and memory."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from macbench_shared.catalogue.case import Recipe
from macbench_shared.catalogue.language.config import MAX_CONFIG_BYTES as MAX_CONFIG_BYTES
from macbench_shared.catalogue.language.config import read_config as read_config
from macbench_shared.errors import UserError

# The type of the frozen weights and of the arithmetic. What is trained is always float32.
LanguagePrecision = Literal["float32", "bfloat16", "float16"]
DEFAULT_PRECISIONS: dict[str, LanguagePrecision] = {"gpu": "bfloat16", "cpu": "float32"}
LORA_RANK = 8
LORA_SCALE = 2
# Above any size in a published configuration, and low enough that no cost overflows a float.
_MAX_SIZE = 10**8
# A trained weight, its gradient and AdamW's two moments, all float32.
_TRAINED_BYTES = 16
# A process that has imported PyTorch and transformers. A card's CUDA context is given the same.
_FRAMEWORK_BYTES = 480 * 10**6
# The C library cannot reuse all that a step frees: benchmarks/language.py measures this.
_CPU_ALLOCATOR_FACTOR = 1.5


@dataclass(frozen=True)
class _Family:
    """What a `model_type` fixes, which its config.json therefore leaves out."""

    tied: bool = False
    gated: bool = True
    norms: int = 2
    head_norms: bool = False
    joined_projections: bool = False
    biases: Literal["none", "attention inputs", "all"] = "none"
    head_size: int | None = None


_FAMILIES = {
    "gemma": _Family(tied=True, head_size=256),
    "gemma2": _Family(tied=True, norms=4, head_size=256),
    "gemma3_text": _Family(tied=True, norms=4, head_norms=True, head_size=256),
    "gpt2": _Family(tied=True, gated=False, joined_projections=True, biases="all"),
    "llama": _Family(),
    "mistral": _Family(),
    "phi3": _Family(joined_projections=True),
    "qwen2": _Family(biases="attention inputs"),
    "qwen3": _Family(head_norms=True, head_size=128),
    "smollm3": _Family(tied=True),
}


@dataclass(frozen=True)
class Decoder:
    """The sizes of a dense, decoder-only transformer."""

    model_type: str
    width: int
    feed_forward: int
    layers: int
    heads: int
    key_value_heads: int
    head_size: int
    vocabulary: int
    tied: bool
    # Rows of a learnt table of positions, which no sequence can exceed. Rotary models have none.
    positions: int | None = None

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "Decoder":
        kind = config["model_type"]
        if (family := _FAMILIES.get(kind)) is None:
            raise UserError(
                f"The cost of a model of type {kind[:40]!r} is not known. "
                f"The known types are {', '.join(_FAMILIES)}."
            )

        def size(name: str, default: int | None = None) -> int:
            value = default if config.get(name) is None else config[name]
            if type(value) is not int or not 1 <= value <= _MAX_SIZE:
                raise UserError(
                    f"The config.json needs {name}, a whole number from 1 to {_MAX_SIZE:,}."
                )
            return value

        tied = bool(config.get("tie_word_embeddings", family.tied))
        if kind == "gpt2":
            width, heads = size("n_embd"), size("n_head")
            inner, layers = size("n_inner", 4 * width), size("n_layer")
            shared, head_size, positions = heads, width // heads, size("n_positions")
        else:
            width, heads = size("hidden_size"), size("num_attention_heads")
            inner, layers = size("intermediate_size"), size("num_hidden_layers")
            shared, positions = size("num_key_value_heads", heads), None
            head_size = size("head_dim", family.head_size or width // heads)
        vocabulary = size("vocab_size")
        return cls(
            kind, width, inner, layers, heads, shared, head_size, vocabulary, tied, positions
        )

    @property
    def query_width(self) -> int:
        return self.heads * self.head_size

    @property
    def key_width(self) -> int:
        return self.key_value_heads * self.head_size

    @property
    def projections(self) -> list[tuple[int, int]]:
        """The inputs and outputs of each linear layer in a block."""
        family = _FAMILIES[self.model_type]
        attention = [self.query_width, self.key_width, self.key_width]
        rising = [self.feed_forward] * (2 if family.gated else 1)
        outputs = [sum(attention), sum(rising)] if family.joined_projections else attention + rising
        falling = [(self.query_width, self.width), (self.feed_forward, self.width)]
        return [(self.width, size) for size in outputs] + falling

    @property
    def block_weights(self) -> int:
        """The elements of all blocks' matrices."""
        return self.layers * sum(inputs * outputs for inputs, outputs in self.projections)

    @property
    def parameters(self) -> int:
        """As transformers counts them, without adapters."""
        family = _FAMILIES[self.model_type]
        norms = (self.layers * family.norms + 1) * self.width
        norms += self.layers * 2 * self.head_size if family.head_norms else 0
        biases = {
            "none": 0,
            "attention inputs": self.layers * (self.query_width + 2 * self.key_width),
            "all": self.layers * sum(outputs for _, outputs in self.projections) + norms,
        }[family.biases]
        tables = self.vocabulary * (1 if self.tied else 2) + (self.positions or 0)
        return self.block_weights + norms + biases + tables * self.width

    @property
    def adapter_parameters(self) -> int:
        return self.layers * LORA_RANK * sum(map(sum, self.projections))


@dataclass(frozen=True)
class Finetune:
    """A decoder, and how it is trained: by LoRA on every linear layer of its blocks, or whole."""

    decoder: Decoder
    # Whole, as `Recipe.over` returns it.
    recipe: Recipe
    batch_size: int
    sequence_length: int
    precision: str = "bfloat16"

    @property
    def lora(self) -> bool:
        return self.recipe.training != "full"

    @property
    def trained_parameters(self) -> int:
        return self.decoder.adapter_parameters if self.lora else self.decoder.parameters

    @property
    def forward_macs_per_token(self) -> int:
        """Multiply-accumulates of the products, with attention counted over the whole square."""
        return self._weight_macs + self._attention_macs + self._adapter_macs

    @property
    def flops_per_token(self) -> int:
        """A product is done again for the gradient of each operand that needs one."""
        model = self.decoder
        macs = (2 if self.lora else 3) * self._weight_macs
        macs += 3 * (self._attention_macs + self._adapter_macs)
        if self.recipe.checkpointing:
            macs += self.forward_macs_per_token - model.vocabulary * model.width
        return 2 * macs

    def needed_bytes(self, backend: str, gpu_vendor: str | None, eager: bool = False) -> int:
        """The peak of the card's memory, or else of the process's. `eager` is of attention."""
        if backend == "mlx":
            # It trains with no fused attention kernel, and takes the loss in the model's type.
            activations = self.activation_bytes(score_bytes=self._size, logit_bytes=4 * self._size)
        else:
            # PyTorch has no fused kernel for training on Apple's GPUs. Scores are then float32.
            fused = gpu_vendor != "apple" and not eager
            activations = self.activation_bytes(score_bytes=0 if fused else 4)
            if gpu_vendor is None:
                activations = round(activations * _CPU_ALLOCATOR_FACTOR)
        frozen = self.decoder.parameters if self.lora or self._size == 2 else 0
        weights = frozen * self._size + self.trained_parameters * _TRAINED_BYTES
        return _FRAMEWORK_BYTES + weights + activations

    def activation_bytes(self, score_bytes: int = 0, logit_bytes: int = 3 * 4) -> int:
        """What the forward pass keeps for the backward pass, and the most that this adds.

        The defaults are PyTorch's: attention keeps no scores, and the loss three float32 copies
        of the logits. Those are freed before the backward pass reaches the blocks.
        """
        model = self.decoder
        block = self._block_bytes + score_bytes * model.heads * self.sequence_length
        kept = model.layers * (self._size * model.width if self.recipe.checkpointing else block)
        passing = max(logit_bytes * model.vocabulary, 2 * block)
        return self.batch_size * self.sequence_length * (kept + passing)

    @property
    def _block_bytes(self) -> int:
        """What one block keeps for one token."""
        model, size, family = self.decoder, self._size, _FAMILIES[self.decoder.model_type]
        heads = model.query_width + model.key_width
        norms = 4 * (family.norms * model.width + (heads if family.head_norms else 0))
        attention = size * 2 * heads
        # GPT-2's activation is written out in operations that each keep a tensor.
        activation = size * model.feed_forward * (3 if family.gated else 4)
        if self.lora and size == 2:
            # Each adapter makes a float32 copy of its input.
            inputs = 4 * sum(inputs for inputs, _ in model.projections)
        else:
            inputs = size * (2 * model.width + model.feed_forward)
        return norms + attention + activation + inputs

    @property
    def _size(self) -> int:
        return 4 if self.precision == "float32" else 2

    @property
    def _weight_macs(self) -> int:
        return self.decoder.block_weights + self.decoder.vocabulary * self.decoder.width

    @property
    def _attention_macs(self) -> int:
        return self.decoder.layers * 2 * self.decoder.query_width * self.sequence_length

    @property
    def _adapter_macs(self) -> int:
        return self.decoder.adapter_parameters if self.lora else 0


# The values of each model's published config.json that bear on training.
_QWEN3 = {
    "model_type": "qwen3",
    "num_key_value_heads": 8,
    "head_dim": 128,
    "vocab_size": 151_936,
    "tie_word_embeddings": True,
    "rms_norm_eps": 1e-6,
    "rope_theta": 1_000_000,
    "max_position_embeddings": 40_960,
}
CONFIGS: dict[str, dict[str, Any]] = {
    "smollm2-135m": {
        "model_type": "llama",
        "hidden_size": 576,
        "intermediate_size": 1536,
        "num_hidden_layers": 30,
        "num_attention_heads": 9,
        "num_key_value_heads": 3,
        "vocab_size": 49_152,
        "tie_word_embeddings": True,
        "rms_norm_eps": 1e-5,
        "rope_theta": 100_000,
        "max_position_embeddings": 8192,
    },
    "qwen3-0.6b": {
        **_QWEN3,
        "hidden_size": 1024,
        "intermediate_size": 3072,
        "num_hidden_layers": 28,
        "num_attention_heads": 16,
    },
    "qwen3-4b": {
        **_QWEN3,
        "hidden_size": 2560,
        "intermediate_size": 9728,
        "num_hidden_layers": 36,
        "num_attention_heads": 32,
    },
    "llama-3.1-8b": {
        "model_type": "llama",
        "hidden_size": 4096,
        "intermediate_size": 14_336,
        "num_hidden_layers": 32,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "vocab_size": 128_256,
        "tie_word_embeddings": False,
        "rms_norm_eps": 1e-5,
        "rope_theta": 500_000.0,
        "rope_scaling": {
            "rope_type": "llama3",
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 8192,
        },
        "max_position_embeddings": 131_072,
    },
    "gpt2-124m": {
        "model_type": "gpt2",
        "n_embd": 768,
        "n_layer": 12,
        "n_head": 12,
        "n_ctx": 1024,
        "n_positions": 1024,
        "vocab_size": 50_257,
        "layer_norm_epsilon": 1e-5,
        "attn_pdrop": 0.1,
        "embd_pdrop": 0.1,
        "resid_pdrop": 0.1,
    },
}
