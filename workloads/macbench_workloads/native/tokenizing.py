"""Counts the tokens of a user's examples, as TRL's SFTTrainer or mlx_lm.lora would make them."""

import json
from pathlib import Path
from typing import Any

from macbench_shared.contract import events
from macbench_shared.contract.events import EventWriter
from macbench_shared.contract.job import Job
from macbench_workloads.errors import UsersMistake

# ChatML, for a base model, which has no template of its own.
_PLAIN_TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message.role + '\n' + (message.content or '') + '<|im_end|>\n' }}"
    "{% endfor %}"
)
_ADVICE = "Name a model that has the same one with --tokenizer, or give --tokens instead of --data."


def count_tokens(job: Job, agent: EventWriter) -> None:
    """Each line of the file has an example, and the place where the user's file has it."""
    assert job.examples
    agent.send(events.Activity("counting tokens"))
    tokenizer = _load(job.examples.tokenizer)
    lengths, note = [], None
    with Path(job.examples.file).open(encoding="utf-8") as lines:
        for place, example in map(json.loads, lines):
            messages = _messages(example, job.backend)
            if messages and not tokenizer.chat_template:
                tokenizer.chat_template = _PLAIN_TEMPLATE
                note = "The tokenizer has no chat template, so ChatML stands in for yours."
            try:
                lengths.append(len(_tokens(tokenizer, example, messages)))
            except Exception as error:
                raise UsersMistake(
                    f"The tokenizer or its chat template refuses {place} of the data "
                    f"({str(error)[:200]}). A trainer would stop there too, so correct it."
                ) from error
    agent.send(events.Tokenized(tuple(lengths), note))


def _load(source: str) -> Any:
    from transformers import AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        sample = tokenizer.decode(tokenizer.encode("Hello world"), skip_special_tokens=True)
    except Exception as error:
        raise UsersMistake(
            f"The tokenizer of {source} could not be loaded ({type(error).__name__}). {_ADVICE}"
        ) from error
    # Given only a config.json, transformers makes a tokenizer that knows no words.
    if not sample.strip() and len(tokenizer) < 16:
        raise UsersMistake(f"{source} holds no tokenizer. {_ADVICE}")
    return tokenizer


def _messages(example: dict[str, Any], backend: str) -> list[Any] | None:
    prompt, completion = example.get("prompt"), example.get("completion")
    if isinstance(prompt, list):
        return [*prompt, *example["completion"]]
    if prompt is not None and backend == "mlx":
        # mlx-lm makes a conversation of the two, where TRL joins them as they are.
        return [{"role": "user", "content": prompt}, {"role": "assistant", "content": completion}]
    return example.get("messages")


def _tokens(tokenizer: Any, example: dict[str, Any], messages: list[Any] | None) -> Any:
    if messages:
        tools = example.get("tools")
        return tokenizer.apply_chat_template(
            messages,
            tools=(json.loads(tools) if isinstance(tools, str) else tools) or None,
            return_dict=False,
        )
    if "input_ids" in example:
        return example["input_ids"]
    text = example["text"] if "text" in example else example["prompt"] + example["completion"]
    end = tokenizer.eos_token or ""
    return tokenizer.encode(text.removesuffix(end) + end)
