"""Writes a tiny model and its data, for `mlx_lm.lora`. Each text has 9 words and an end."""

import json
import sys
from pathlib import Path

import mlx.core as mx
from mlx.utils import tree_flatten
from mlx_lm.models import llama
from tokenizers import Tokenizer, models, pre_tokenizers

folder = Path(sys.argv[1])
config = {"model_type": "llama", "hidden_size": 32, "intermediate_size": 48, "vocab_size": 50}
config |= {"num_hidden_layers": 2, "num_attention_heads": 4, "rms_norm_eps": 1e-5}
(folder / "config.json").write_text(json.dumps(config))
weights = llama.Model(llama.ModelArgs.from_dict(config)).parameters()
mx.save_safetensors(str(folder / "model.safetensors"), dict(tree_flatten(weights)))
tokenizer = Tokenizer(models.WordLevel({f"w{number}": number for number in range(50)}, "w0"))
tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
tokenizer.save(str(folder / "tokenizer.json"))
about = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "w1"}
(folder / "tokenizer_config.json").write_text(json.dumps(about))
for part in ("train", "valid"):
    (folder / f"{part}.jsonl").write_text((json.dumps({"text": "w5 " * 9}) + "\n") * 16)
