"""The commands that make a report."""

import time
from collections.abc import Callable
from typing import Annotated

import typer

from macbench_agent.cli import options
from macbench_shared import terminal
from macbench_shared.catalogue.backends import DEFAULT_BACKEND
from macbench_shared.contract.job import Custom
from macbench_shared.errors import UserError


def _suite_command(name: str, help: str, deliver: bool) -> Callable[..., None]:
    """`submit` and `run` differ only in whether the report is delivered."""

    def command(
        context: typer.Context,
        server: options.Server = None,
        token: options.Token = None,
        output: options.Output = None,
        quick: options.Quick = False,
        workload: options.Workloads = None,
        model: options.Model = None,
        device: options.Device = None,
        batch_size: options.BatchSizes = None,
        profile: options.Profile = "standard",
        backend: options.Backend = DEFAULT_BACKEND,
        python: options.Python = None,
        repeat: options.Repeat = 1,
        cooldown: options.Cooldown = 0,
        sustain: options.Sustain = None,
        image_size: options.ImageSize = None,
        classes: options.Classes = None,
        learning_rate: options.LearningRate = None,
        tune_seconds: options.TuneSeconds = options.TUNE_SECONDS,
        retune: options.Retune = False,
        label: options.Label = None,
        group: options.Group = None,
        resume: options.Resume = False,
        time_limit: options.TimeLimit = None,
        if_changed: options.IfChanged = False,
        when_idle: options.WhenIdle = False,
        timeout: options.Timeout = options.TIMEOUT_SECONDS,
        as_json: options.Json = False,
    ) -> None:
        from macbench_agent.cli import setup
        from macbench_agent.cli.reporter import Method, Reporter
        from macbench_agent.measure import plan
        from macbench_agent.reports import settings

        deadline = time.monotonic() + plan.parse_time_limit(time_limit)
        changes = Custom(image_size, classes, learning_rate)
        chosen = plan.choose(workload or [], quick, model, changes)
        sizes = plan.parse_batch_sizes(batch_size)
        owner = settings.load(server=server, token=token, label=label, group=group)
        reporter = Reporter(context.obj, owner, deliver, output, as_json)
        with setup.prepared(context.obj, python, timeout, deadline) as ready:
            cases = plan.cases(
                chosen.subjects,
                ready.devices(device, ready.backend(backend)),
                sizes,
                backend=backend,
                profile=profile,
                custom=chosen.custom,
                sustain_seconds=sustain and sustain * 60,
                repeat=repeat,
            )
            earlier = None
            if entry := reporter.unfinished(ready, resume):
                planned = [result.case for result in entry.signed.report.results]
                named = bool(workload or quick or model)
                if plan.continues(planned, cases, named):
                    earlier, cases = entry.signed, cases if named else planned
                    repeat = max(repeat, entry.repeat)
                else:
                    terminal.err.print("The unfinished run was of other cases, so this one is new.")
            if if_changed and not earlier and reporter.is_unchanged(ready):
                raise typer.Exit(reporter.skip())
            method = Method(cooldown, tune_seconds, retune, chosen.model, when_idle)
            raise typer.Exit(reporter.suite(ready, method, cases, repeat, earlier))

    command.__name__, command.__doc__ = name, help
    return command


submit = _suite_command(
    "submit", "Measure, sign and deliver: to --server, or to this machine's own leaderboard.", True
)
run = _suite_command("run", "Measure and sign, delivering nothing.", False)


def sweep(
    context: typer.Context,
    workload: Annotated[
        str | None, terminal.flag("--workload", "See `macbench-agent workloads`.", metavar="ID")
    ] = None,
    model: options.Model = None,
    device: options.Device = None,
    batch_size: Annotated[
        str | None,
        terminal.flag("--batch-size", "Where to start. Default: a quarter of the workload's."),
    ] = None,
    max_batch_size: Annotated[
        int, terminal.flag("--max-batch-size", "Where to stop at the latest.", min=1, max=2**20)
    ] = 2**20,
    profile: options.Profile = "standard",
    backend: options.Backend = DEFAULT_BACKEND,
    python: options.Python = None,
    server: options.Server = None,
    token: options.Token = None,
    output: options.Output = None,
    label: options.Label = None,
    group: options.Group = None,
    cooldown: options.Cooldown = 0,
    tune_seconds: options.TuneSeconds = options.TUNE_SECONDS,
    timeout: options.Timeout = options.TIMEOUT_SECONDS,
    as_json: options.Json = False,
) -> None:
    """Double the batch size until it fails or swaps, and deliver the curve as `submit` would."""
    from macbench_agent.cli import setup
    from macbench_agent.cli.reporter import Method, Reporter
    from macbench_agent.measure import plan
    from macbench_agent.reports import settings

    chosen = plan.choose([workload] if workload else [], False, model, Custom())
    if len(chosen.subjects) != 1:
        raise UserError("A sweep is of one model. Name it with --workload ID or --model.")
    sizes = plan.parse_batch_sizes(batch_size) or [chosen.subjects[0].batch_size // 4]
    owner = settings.load(server=server, token=token, label=label, group=group)
    reporter = Reporter(context.obj, owner, True, output, as_json)
    with setup.prepared(context.obj, python, timeout) as ready:
        first = [min(*sizes, max_batch_size)]
        devices = ready.devices(device, ready.backend(backend))
        starts = plan.cases(chosen.subjects, devices, first, backend=backend, profile=profile)
        reporter.unfinished(ready, resume=False)
        method = Method(cooldown, tune_seconds, False, chosen.model)
        raise typer.Exit(reporter.sweep(ready, method, starts, max_batch_size))
