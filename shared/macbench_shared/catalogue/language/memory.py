"""The memory that a fine-tune needs, by formula. docs/estimate.md explains it."""

from dataclasses import dataclass

from macbench_shared.catalogue.case import Recipe
from macbench_shared.catalogue.language.blocks import Block, Linear
from macbench_shared.catalogue.language.decoder import Decoder
from macbench_shared.catalogue.target import Target

# A trained weight, its gradient and AdamW's two moments, all float32.
TRAINED_BYTES = 16
# A process that has imported PyTorch and transformers. A GPU's CUDA context is given the same.
FRAMEWORK_BYTES = 480 * 10**6
# The C library cannot reuse all that a step frees: benchmarks/estimate.py measures this.
CPU_ALLOCATOR_FACTOR = 1.5
# Nor can CUDA's caching allocator. This fits the totals in benchmarks/published_memory.py.
CUDA_ALLOCATOR_FACTOR = 1.08
# bitsandbytes' NF4 has an 8-bit scale for 64 weights, and a float32 scale for 256 of those.
_NF4_BYTES = (4 + 8 / 64 + 32 / (64 * 256)) / 8
# MLX's 4-bit format has a scale and an offset, in the model's type, for so many weights.
_MLX_GROUP = 64
# How many copies of a block's attention scores exist at once in an unfused backward pass. For MLX
# it is what IonDen/mlx-train-perf measured: 8.7 bytes for each score in bfloat16.
_SCORE_COPIES = {"mlx": 4.35, "torch": 3}
# TRL computes its loss on tiles of so many tokens, by so many entries of the vocabulary.
_LOSS_TILE = (4096, 32768)
# Away from NVIDIA's GPUs it has no kernel, and so many float32 tiles were seen to exist at once.
_TILE_COPIES_WITHOUT_TRITON = 8.25


def has_adapter(linear: Linear, decoder: Decoder, recipe: Recipe, backend: str) -> bool:
    if recipe.lora_targets in (None, "attention"):
        return linear.part == recipe.lora_targets
    is_routed = linear.part == "experts" or (linear.part == "router" and linear.name != "proj")
    if is_routed and backend != "mlx" and not decoder.family.peft_adapts_experts:
        return False
    names = {name.rpartition(".")[2] for name in str(recipe.lora_targets).split(",")}
    is_joined = linear.part == "experts" and linear.name == "gate_up_proj"
    return bool(names & {"all", linear.name, *(("gate_proj", "up_proj") if is_joined else ())})


def adapter_parameters(decoder: Decoder, recipe: Recipe, backend: str) -> int:
    total = 0
    for linear, count in decoder.linears():
        if has_adapter(linear, decoder, recipe, backend):
            sides = linear.inputs + linear.outputs
            if linear.part == "experts" and linear.name == "gate_up_proj":
                # Each library gives the gate and the other half an adapter of the full rank.
                # PEFT does so by doubling the rank of the joined matrix.
                sides += linear.inputs if backend == "mlx" else sides
            total += count * linear.copies * (recipe.rank or 0) * sides
    return total


@dataclass(frozen=True)
class Memory:
    decoder: Decoder
    recipe: Recipe
    batch_size: int
    sequence_length: int
    precision: str
    backend: str
    target: Target
    chunked_loss: bool = False
    unfused: bool = False

    @property
    def peak_bytes(self) -> int:
        wasted = 0.0
        if self.backend != "mlx" and not self.target.is_gpu:
            wasted = self.activation_bytes * (CPU_ALLOCATOR_FACTOR - 1)
        elif self.target.vendor == "nvidia":
            wasted = self.tensor_bytes * (CUDA_ALLOCATOR_FACTOR - 1)
        return FRAMEWORK_BYTES + self.tensor_bytes + round(wasted)

    @property
    def tensor_bytes(self) -> int:
        return self.weight_bytes + self.training_bytes + self.activation_bytes

    @property
    def weight_bytes(self) -> int:
        """The model as it is loaded, before any training."""
        model = self.decoder
        if self.recipe.training != "qlora":
            return model.parameters * (4 if self.recipe.training == "full" else self._size)
        if self.backend == "mlx":
            packed = model.embedding_parameters
            packed += sum(count * linear.weights for linear, count in model.linears())
            each = 0.5 + 2 * self._size / _MLX_GROUP
        else:
            # bitsandbytes replaces only nn.Linear, and transformers keeps experts in other modules.
            packed = sum(
                count * linear.weights
                for linear, count in model.linears()
                if linear.part not in ("experts", "router")
            )
            each = _NF4_BYTES
        return round(packed * each) + (model.parameters - packed) * self._size

    @property
    def training_bytes(self) -> int:
        """Adapters, gradients, the optimiser's state, and 16-bit copies of what is trained."""
        if self.recipe.training == "full":
            trained, each = self.decoder.parameters, TRAINED_BYTES - 4
        else:
            trained = adapter_parameters(self.decoder, self.recipe, self.backend)
            each = TRAINED_BYTES
        if self._size == 2:
            each += 2
        if self.backend == "mlx" and (self.recipe.accumulate or 1) > 1:
            # mlx-lm keeps the sum of the gradients apart from the newest ones.
            each += 4
        return trained * each

    @property
    def activation_bytes(self) -> int:
        """What the forward pass keeps for the backward pass, and the most that this adds.

        The logits are freed before the backward pass reaches the blocks.
        """
        model, tokens = self.decoder, self.batch_size * self.sequence_length
        if self.recipe.checkpointing:
            stream = 4 if self.recipe.training == "full" else self._size
            kept = model.layers * tokens * model.width * stream
        else:
            kept = sum(count * self._kept_bytes(block) for block, count in model.blocks)
        backward = max(self._backward_bytes(block) for block, _ in model.blocks)
        return kept + max(self._loss_bytes, backward)

    @property
    def _loss_bytes(self) -> int:
        tokens, vocabulary = self.batch_size * self.sequence_length, self.decoder.vocabulary
        if self.backend == "mlx":
            # The logits and their gradient, and twice that without Metal's fused cross-entropy.
            return tokens * vocabulary * self._size * (2 if self._is_fused_metal else 4)
        if self.chunked_loss:
            tokens, vocabulary = min(tokens, _LOSS_TILE[0]), min(vocabulary, _LOSS_TILE[1])
            if self.target.vendor != "nvidia":
                return round(tokens * vocabulary * _TILE_COPIES_WITHOUT_TRITON * 4)
        # The log-probabilities, their gradient and that of the logits, all float32.
        return tokens * vocabulary * 3 * 4

    def _kept_bytes(self, block: Block) -> int:
        """What the forward pass of one block leaves for the backward pass."""
        size, is_full = self._size, self.recipe.training == "full"
        adapted = [
            linear
            for linear in block.linears
            if has_adapter(linear, self.decoder, self.recipe, self.backend)
        ]
        per_token = 4 * block.normalised * (2 if is_full else 1)
        per_token += size * (2 * (block.query_width + block.key_width) + block.hidden)
        # An expert's input and output are copied for each token that it gets.
        experts = [linear for linear in block.linears if linear.part == "experts"]
        per_token += size * sum(linear.active * self.decoder.width for linear in experts)
        per_token += self._input_bytes(list(block.linears) if is_full else adapted)
        per_token += self._score_bytes * block.heads * self.sequence_length
        if self._score_bytes and self.backend != "mlx":
            # Without a fused kernel, PyTorch copies queries, keys and values for each head.
            per_token += 3 * 4 * block.query_width - size * (
                block.query_width + 2 * block.key_width
            )
        # PEFT adds an expert's adapter to a copy of its weights.
        merged = sum(linear.weights for linear in adapted if linear.part == "experts")
        fixed = 0 if self.backend == "mlx" else merged * size
        return self.batch_size * self.sequence_length * per_token + fixed

    def _input_bytes(self, trained: list[Linear]) -> int:
        """A layer that is trained, or has an adapter, keeps its input."""
        if self._size == 4:
            # Layers that read the same tensor share it. Attention keeps its own output anyway.
            shared = {(linear.part, linear.active * linear.inputs) for linear in trained}
            return 4 * sum(inputs for _, inputs in shared)
        # Each makes its own copy: MLX's float32 adapters in float32, and autocast in 16 bits.
        each = 4 if self.backend == "mlx" and self.recipe.training != "full" else 2
        return each * sum(linear.active * linear.inputs for linear in trained)

    def _backward_bytes(self, block: Block) -> int:
        """The most that exists, beyond what was kept, while one block's gradients are computed."""
        scores = self.batch_size * block.heads * self.sequence_length**2 * self._score_bytes
        passing = self._kept_bytes(block) - scores
        copies = _SCORE_COPIES["mlx" if self.backend == "mlx" else "torch"]
        if self.recipe.checkpointing:
            passing *= 2
        else:
            copies -= 1
        if self.recipe.training == "qlora" and self.backend != "mlx":
            # bitsandbytes unpacks a whole matrix for each product.
            passing += self._size * max(linear.inputs * linear.outputs for linear in block.linears)
        return passing + round(copies * scores)

    @property
    def _score_bytes(self) -> int:
        """What attention keeps for each pair of tokens in each head. A fused kernel keeps none."""
        if self.backend == "mlx":
            return 0 if self._is_fused_metal else self._size
        if self.unfused or not self.decoder.family.has_fused_attention:
            # The softmax in float32, and its copy in the model's type.
            return 4 if self._size == 4 else 6
        # PyTorch falls back on float32 arithmetic on Apple's GPUs, and for bfloat16 on old NVIDIAs.
        lacks_type = self.precision == "bfloat16" and self.target.is_gpu
        lacks_type = lacks_type and not self.target.has_bfloat16
        return 4 if self.target.vendor == "apple" or lacks_type else 0

    @property
    def _is_fused_metal(self) -> bool:
        return self.target.vendor == "apple" and not self.unfused

    @property
    def _size(self) -> int:
        return 4 if self.precision == "float32" else 2
