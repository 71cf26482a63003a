"""Cuts a language model's config.json down to its first few blocks."""

from dataclasses import dataclass
from typing import Any

from macbench_shared.catalogue.language.config import is_multimodal

# Enough for the ids of special tokens, and small enough to cost nothing.
SMALL_VOCABULARY = 256
# No published model repeats its pattern of blocks less often.
_LONGEST_PERIOD = 12
# A pattern that holds for this share of the blocks is good enough.
_REGULAR_SHARE = 0.9
_DEPTH_KEYS = ("num_hidden_layers", "n_layer", "n_layers", "num_layers")
# Keys that make every Nth block of another kind, and that make the first N blocks so.
_PERIOD_KEYS = (
    "decoder_sparse_step",
    "moe_layer_freq",
    "interleave_moe_layer_step",
    "attn_layer_period",
    "expert_layer_period",
)
_LEADING_KEYS = ("first_k_dense_replace", "num_dense_layers")


@dataclass(frozen=True)
class Depths:
    """How many blocks the model has, and its two slices."""

    whole: int
    few: int
    more: int


def depths(config: dict[str, Any]) -> Depths:
    """The slices differ by whole periods, so that the difference has each kind of block."""
    from transformers import AutoConfig, PreTrainedConfig

    try:
        # The library fills in the lists of blocks that a config.json may leave out.
        text = AutoConfig.for_model(**config).get_text_config()
    except ValueError:
        # mlx-lm has some types that transformers lacks.
        text = PreTrainedConfig(**config.get("text_config", config))
    whole = next(filter(None, (getattr(text, key, None) for key in _DEPTH_KEYS)), 1)
    values = text.to_dict()
    lists = [
        value
        for key, value in values.items()
        if isinstance(value, list) and len(value) == whole and not _lists_indexes(key, value)
    ]
    leading = max(_number(values, key) for key in _LEADING_KEYS)
    period = max(
        _period(list(zip(*lists, strict=True))[leading:]),
        *(_number(values, key) for key in _PERIOD_KEYS),
    )
    few = leading + period
    return Depths(whole, few, few + (2 if period == 1 else period))


def sliced(config: dict[str, Any], whole: int, blocks: int, vocabulary: bool) -> dict[str, Any]:
    """Without `vocabulary`, the embedding and the head are tiny."""
    cut = {key: _cut(key, value, whole, blocks, vocabulary) for key, value in config.items()}
    if is_multimodal(config):
        return cut | {"text_config": sliced(config["text_config"], whole, blocks, vocabulary)}
    cut[next((key for key in _DEPTH_KEYS if key in config), _DEPTH_KEYS[0])] = blocks
    if not vocabulary:
        cut |= {"vocab_size": SMALL_VOCABULARY, "pad_token_id": 0}
    return cut


def _cut(key: str, value: Any, whole: int, blocks: int, vocabulary: bool) -> Any:
    if _lists_indexes(key, value):
        return [index for index in value if index < blocks]
    is_list = isinstance(value, list) or (isinstance(value, str) and key.endswith("pattern"))
    if is_list and len(value) == whole and not key.endswith("_id"):
        return value[:blocks]
    if key == "per_layer_config" and isinstance(value, dict):
        return {index: own for index, own in value.items() if int(index) < blocks}
    if key == "num_kv_shared_layers":
        return 0
    if not vocabulary and key.startswith("vocab_size"):
        return SMALL_VOCABULARY
    return value


def _lists_indexes(key: str, value: Any) -> bool:
    """Whether it names the blocks that are of some kind, and not the kind of each block."""
    is_numbers = isinstance(value, list) and all(type(each) is int for each in value)
    is_rising = is_numbers and value == sorted(set(value))
    return is_rising and key.endswith(("_layers", "_indices", "_idxs"))


def _number(values: dict[str, Any], key: str) -> int:
    value = values.get(key)
    return value if type(value) is int else 0


def _period(kinds: list[tuple[Any, ...]]) -> int:
    """The shortest stretch that has every kind of block, and that the rest nearly repeats."""

    def regularity(period: int) -> float:
        pairs = list(zip(kinds, kinds[period:], strict=False))
        return min(sum(a == b for a, b in pairs) / len(pairs), _REGULAR_SHARE)

    periods = [
        period
        for period in range(1, min(_LONGEST_PERIOD, len(kinds) - 1) + 1)
        if all(kind in kinds[:period] for kind in kinds)
    ]
    return max(periods, key=regularity, default=min(len(kinds), _LONGEST_PERIOD) or 1)
