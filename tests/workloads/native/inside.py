"""What `inside_torch` and `inside_mlx` share. They run in their back end's own environment."""

import tempfile
from dataclasses import asdict, replace
from pathlib import Path

from macbench_shared.catalogue.case import Case, Parameters
from macbench_shared.catalogue.target import Target
from macbench_shared.catalogue.workloads import WORKLOADS
from macbench_shared.catalogue.workloads.finetune import FinetuneWorkload
from macbench_shared.contract.job import Job
from macbench_workloads import checks, frameworks
from macbench_workloads.errors import TrialFailed, UsersMistake

SMALL = "smollm2-135m-lora"
TINY = {
    "model_type": "llama",
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 100,
    "pad_token_id": 0,
    "rms_norm_eps": 1e-5,
}
GPT2 = dict(WORKLOADS["gpt2-124m"].config) | {
    "n_embd": 64,
    "n_layer": 2,
    "n_head": 2,
    "vocab_size": 100,
}
EXPERTS = TINY | {"model_type": "mixtral", "num_local_experts": 8, "num_experts_per_tok": 2}
RECIPES = {
    "lora": {},
    "rank": {"rank": 16},
    "attention": {"lora_targets": "attention"},
    "names": {"lora_targets": "down_proj,q_proj", "rank": 4},
    "accumulate": {"accumulate": 3},
    "qlora": {"training": "qlora", "checkpointing": True},
    "qlora in bfloat16": {"training": "qlora", "precision": "bfloat16"},
    "float16": {"precision": "float16"},
    "full": {"training": "full"},
}


def language_job(backend, workload=SMALL, settings=None, **asked):
    """`workload` is an id, or the config of a user's model."""
    config = None if isinstance(workload, str) else workload
    spec = FinetuneWorkload(id="own-model") if config else WORKLOADS[workload]
    parameters = Parameters(**{"batch_size": 1, "sequence_length": 16} | asked)
    whole = vars(spec.complete(parameters, Target()))
    case = Case(workload=spec.id, device="cpu", backend=backend, **whole)
    return Job.of(case, config=config, settings=replace(case.standard_settings, **settings or {}))


def built(job):
    return frameworks.load(job).build(job)


def checked(job, made=None):
    if job.needs_own_reference:
        expected = built(replace(job, task="reference")).observe().sketches
    else:
        expected = checks.reference(job)
    made = made or built(job)
    return asdict(checks.check(made, expected, job)) | {"settings": made.settings()}


def measured(job):
    """The check and a few steps, or why there were none."""
    try:
        made = built(job)
    except (UsersMistake, TrialFailed) as error:
        return {type(error).__name__: str(error)}
    check, losses = checked(job, made), []
    for _ in range(4):
        made.step(1)
        losses.append(made.wait())
    return check | {"losses": losses, "trained": made.trained_parameters}


def recipes(backend):
    jobs = {name: language_job(backend, TINY, batch_size=2, **r) for name, r in RECIPES.items()}
    jobs["gpt2 qlora"] = language_job(backend, GPT2, training="qlora")
    jobs["experts"] = language_job(backend, EXPERTS, training="qlora", precision="bfloat16")
    jobs["no such layer"] = language_job(backend, TINY, lora_targets="q_proj,query")
    return {name: measured(job) for name, job in jobs.items()}


def foreign_code(backend):
    """Repositories whose code, if it ran, would leave a file."""
    with tempfile.TemporaryDirectory() as folder:
        ran, code = Path(folder, "ran"), Path(folder, "own.py")
        code.write_text(f"open({str(ran)!r}, 'w').close()")
        remote = {"auto_map": {"AutoModelForCausalLM": "own.Model"}, "model_file": str(code)}
        configs = {
            "plain": TINY | {"attention_dropout": 0.5},
            "optional": TINY | remote | {"attn_implementation": "someone/kernel"},
            "needed": TINY | remote | {"model_type": "theirs"},
        }
        found = {name: measured(language_job(backend, each)) for name, each in configs.items()}
        return found | {"ran": ran.exists()}
