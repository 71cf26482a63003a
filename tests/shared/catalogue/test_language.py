"""A config.json as people save it, and as nobody should."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from macbench_shared.catalogue.language import CONFIGS, Decoder, Finetune, read_config
from macbench_shared.catalogue.workloads import WORKLOADS
from macbench_shared.errors import UserError

QWEN = CONFIGS["qwen3-4b"]
TEXT = json.dumps(QWEN | {"_name_or_path": "modèle"}, indent=2, ensure_ascii=False)


@pytest.mark.parametrize(
    "saved",
    [
        TEXT,
        f"\ufeff{TEXT}\n\n",
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
    ],
    ids=["plain", "pasted with a mark", "from Notepad", "from PowerShell"],
)
def test_a_config_is_read_however_it_was_saved(saved):
    assert Decoder.from_config(read_config(saved)).parameters == 4_022_468_096


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (TEXT[:-20], "not JSON"),
        ("[" * 60_000, "not JSON"),
        (" " * 64_001, "64,000 bytes"),
        ("[1]", "no model_type"),
        (json.dumps(QWEN | {"model_type": "qwen3_moe"}), "'qwen3_moe' is not known"),
        (json.dumps(QWEN | {"quantization_config": {"bits": 4}}), "quantised"),
        (json.dumps(QWEN | {"hidden_size": None}), "needs hidden_size"),
        (json.dumps(QWEN | {"vocab_size": 10**400}), "needs vocab_size"),
    ],
    ids=lambda value: value[:20],
)
def test_a_config_that_cannot_be_used_says_why(text, words):
    with pytest.raises(UserError, match=words):
        Decoder.from_config(read_config(text))


@given(st.sampled_from(list(CONFIGS.values())), st.data())
def test_any_one_value_gives_a_cost_or_a_refusal(config, data):
    key = data.draw(st.sampled_from(list(config)))
    value = data.draw(st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4))
    with contextlib.suppress(UserError):
        decoder = Decoder.from_config(read_config(json.dumps(config | {key: value})))
        finetune = Finetune(decoder, True, 1, 8)
        assert finetune.flops_per_token > 0 and finetune.needed_bytes("mlx", "apple") > 0


# The peak resident size of a worker on Linux, in 10^9 bytes.
@pytest.mark.parametrize(
    ("workload", "shape", "peak"),
    [
        ("smollm2-135m-lora", (2, 512, "float32"), 4.00),
        ("smollm2-135m-lora", (2, 512, "bfloat16"), 3.07),
        ("qwen3-0.6b-lora", (1, 512, "bfloat16"), 4.89),
        ("qwen3-0.6b-lora", (1, 512, "bfloat16", True), 3.48),
        ("gpt2-124m", (1, 512, "float32"), 3.30),
    ],
)
def test_the_memory_estimate_is_near_recorded_peaks(workload, shape, peak):
    needed = WORKLOADS[workload].finetune(*shape).needed_bytes("torch", None)
    assert needed / 1e9 == pytest.approx(peak, rel=0.15)
