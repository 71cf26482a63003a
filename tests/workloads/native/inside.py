"""What `inside_torch` and `inside_mlx` share. They run in their back end's own environment."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from macbench_shared.catalogue.settings import Settings
from macbench_shared.catalogue.workloads import WORKLOADS
from macbench_shared.contract.job import Job
from macbench_workloads import checks, subject

LANGUAGE = [spec for spec in WORKLOADS.values() if spec.suite == "language"]
SMALL = "smollm2-135m-lora"
TINY = {
    "model_type": "llama",
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 100,
    "pad_token_id": 0,
    "rms_norm_eps": 1e-5,
}
# A repository whose code, if it ran, would leave a file beside itself.
REMOTE = {"auto_map": {"AutoModelForCausalLM": "own.Model"}, "model_file": "own.py"}
REMOTE_CODE = "open({!r}, 'w').close()"


def language_job(backend, workload=SMALL, batch=1, length=16, **settings):
    settings = Settings(**settings)
    return Job(workload, batch, backend=backend, sequence_length=length, settings=settings)


def built(job):
    return subject.load(job).build(job)


def checked(job, made=None):
    made = made or built(job)
    return checks.check(made, checks.reference(job), job) | {"settings": made.settings()}


def measured(job, build):
    """A user's model: its own reference, the check, and a few steps. Or why not."""
    try:
        made = build(replace(job, task="reference", settings=Settings()))
        expected = made.observe().sketches
        made = build(job)
    except (subject.Uncheckable, subject.TrialFailed) as error:
        return {type(error).__name__: str(error)}
    check, losses = checks.check(made, expected, job), []
    for _ in range(5):
        made.step(1)
        losses.append(made.wait())
    return check | {"losses": losses, "parameters": made.parameters, "settings": made.settings()}


def own_modules(backend, seed, makers):
    """`makers` by name: a function that gives the module and its examples, and settings."""
    package, found = subject.module_of(backend, "language"), {}
    for name, (make, settings) in makers.items():

        def build(job, make=make):
            seed(0)
            np.random.seed(0)
            return package.own(job, *make())

        job = Job("own", 5, backend=backend, model="net.py:build", settings=Settings(**settings))
        found[name] = measured(job, build)
    return found


def own_folders(backend):
    configs = {
        "plain": TINY | {"attention_dropout": 0.5},
        "optional code": TINY | REMOTE | {"attn_implementation": "someone/kernel"},
        "needed code": TINY | REMOTE | {"model_type": "theirs"},
        "quantised": TINY | {"quantization": {"bits": 4, "group_size": 32}},
    }
    found = {}
    for name, config in configs.items():
        with tempfile.TemporaryDirectory() as folder:
            ran = Path(folder, "ran")
            Path(folder, "own.py").write_text(REMOTE_CODE.format(str(ran)))
            Path(folder, "config.json").write_text(json.dumps(config))
            job = replace(language_job(backend, "own", 3, 24, checkpointing=True), model=folder)
            found[name] = measured(job, built) | {"ran": ran.exists()}
    return found
