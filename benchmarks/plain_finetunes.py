"""SmolLM2 with its real weights, fine-tuned by the real trainers, for `turns`."""

import json
import os
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from benchmarks.plain import HasEnough
from macbench_shared.contract.job import Job

MODEL = "HuggingFaceTB/SmolLM2-135M"


def trainer(job: Job, has_enough: HasEnough) -> None:
    """transformers' Trainer, with its own defaults."""
    import peft
    import transformers

    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(folder, **_arguments(job))
        model = peft.get_peft_model(_model(job), _adapters(job))
        rows = _rows(job).map(lambda row: {"labels": row["input_ids"]})
        callbacks = [_callback(has_enough)]
        transformers.Trainer(model, arguments, train_dataset=rows, callbacks=callbacks).train()


def sft(job: Job, has_enough: HasEnough) -> None:
    """TRL's SFTTrainer, with its own defaults but for the precision."""
    import trl

    with tempfile.TemporaryDirectory() as folder:
        trl.SFTTrainer(
            _model(job),
            trl.SFTConfig(folder, bf16=False, **_arguments(job)),
            train_dataset=_rows(job),
            peft_config=_adapters(job),
            callbacks=[_callback(has_enough)],
        ).train()


def mlx_lm(job: Job, has_enough: HasEnough) -> None:
    """The command mlx_lm.lora, on every block."""
    from mlx_lm import convert, lora
    from mlx_lm.tuner.callbacks import TrainingCallback

    class Stop(TrainingCallback):
        def on_train_loss_report(self, train_info: dict) -> None:
            if has_enough():
                sys.exit()

    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        convert(MODEL, "model", dtype=job.precision, quantize=job.training == "qlora")
        Path("train.jsonl").write_text(f"{json.dumps({'text': 'a word ' * 2000})}\n" * 64)
        command = (
            f"mlx_lm.lora --train --model model --data . --num-layers -1 --steps-per-report 1 "
            f"--batch-size {job.batch_size} --max-seq-length {job.sequence_length + 1}"
        )
        with (
            patch.object(sys, "argv", command.split()),
            patch.object(lora, "get_reporting_callbacks", return_value=Stop()),
        ):
            lora.main()


def _model(job: Job) -> object:
    import transformers

    four_bits = transformers.BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True
    )
    return transformers.AutoModelForCausalLM.from_pretrained(
        MODEL,
        dtype=job.precision,
        quantization_config=four_bits if job.training == "qlora" else None,
    )


def _adapters(job: Job) -> object:
    import peft

    return peft.LoraConfig(r=job.rank, lora_alpha=2 * job.rank, target_modules="all-linear")


def _arguments(job: Job) -> dict[str, object]:
    return {
        "per_device_train_batch_size": job.batch_size,
        "max_steps": 10**6,
        "use_cpu": True,
        "disable_tqdm": True,
    }


def _rows(job: Job) -> object:
    import datasets
    import numpy as np

    tokens = np.random.default_rng(0).integers(40_000, size=(1024, job.sequence_length))
    return datasets.Dataset.from_dict({"input_ids": tokens})


def _callback(has_enough: HasEnough) -> object:
    import transformers

    class Stop(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **kwargs) -> None:
            control.should_training_stop = has_enough()

    return Stop()


SCRIPTS = {script.__name__: script for script in (trainer, sft, mlx_lm)}
