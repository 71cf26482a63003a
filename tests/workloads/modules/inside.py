"""Runs in a back end's own Python: does for each FILE.py:FUNCTION what the agent's workers do."""

import json
import sys
import tempfile
from dataclasses import replace

import numpy as np

from macbench_shared.catalogue.settings import Settings
from macbench_shared.contract.job import Job
from macbench_workloads import checks, frameworks, user_file
from macbench_workloads.errors import Uncheckable, UsersMistake

STEPS = 20


def tried(backend, model, batch_size=None, **settings):
    job = Job(
        workload="own-x", model=model, backend=backend, device="cpu", batch_size=1, native=True
    )
    found = user_file.identify(job)
    told = {"framework": found.framework, "examples": found.examples, "batching": found.batching}
    job = replace(job, batch_size=batch_size or found.examples or 32, batching=found.batching)
    job = replace(job, settings=Settings(**settings))

    build = frameworks.load(job).build
    try:
        expected = build(replace(job, task="reference", settings=Settings())).observe().sketches
        with tempfile.NamedTemporaryFile(suffix=".npz") as file:
            np.savez(file.name, **expected)
            checked = replace(job, reference_file=file.name)
            told["passed"] = checks.check(build(checked), expected, checked).passed
    except Uncheckable as reason:
        told["unchecked"] = str(reason)
    subject, losses = build(job), []
    for _ in range(STEPS):
        subject.step(1)
        losses.append(subject.wait())
    if backend == "torch":
        told["untrained"] = sum(weight.grad is None for weight in subject.trained)
    return told | {"losses": losses, "shapes": subject.input_shapes, **subject.settings()}


def main(backend, jobs):
    told = {}
    for name, options in json.loads(jobs).items():
        try:
            told[name] = tried(backend, **options)
        except UsersMistake as mistake:
            told[name] = {"mistake": str(mistake)}
    print(json.dumps(told))


main(*sys.argv[1:])
