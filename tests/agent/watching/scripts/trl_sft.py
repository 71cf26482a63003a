"""TRL on a tiny model: texts of 10 and 4 tokens, in batches of 2, accumulated 3 times."""

import sys

import transformers
from datasets import Dataset
from peft import LoraConfig
from tokenizers import Tokenizer, models
from trl import SFTConfig, SFTTrainer

words = models.WordLevel({str(number): number for number in range(50)}, "0")
tokenizer = transformers.PreTrainedTokenizerFast(
    tokenizer_object=Tokenizer(words), pad_token="0", eos_token="1"
)
sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4}
model = transformers.LlamaForCausalLM(
    transformers.LlamaConfig(vocab_size=50, num_hidden_layers=2, **sizes)
)
data = Dataset.from_dict({"input_ids": [[5] * 10, [6] * 4] * 12})
settings = SFTConfig(
    sys.argv[1],
    per_device_train_batch_size=2,
    gradient_accumulation_steps=3,
    num_train_epochs=3,
    train_sampling_strategy="sequential",
    eval_strategy="epoch",
    save_strategy="epoch",
    report_to=[],
    use_cpu=True,
)
SFTTrainer(
    model,
    args=settings,
    train_dataset=data,
    eval_dataset=data,
    processing_class=tokenizer,
    peft_config=LoraConfig(r=4, target_modules=["q_proj", "v_proj"]),
).train()
