"""The commands that make a report."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from macbench_agent.cli import options
from macbench_shared import terminal
from macbench_shared.contract.job import MAX_SEQUENCE_LENGTH, Custom
from macbench_shared.errors import UserError

if TYPE_CHECKING:
    from macbench_agent.cli.setup import Setup
    from macbench_agent.measure.plan import Request
    from macbench_shared.contract.report import Case


def _suite_command(name: str, help: str, deliver: bool) -> Callable[..., None]:
    """`submit` and `run` differ only in whether the report is delivered."""

    def command(
        context: typer.Context,
        server: options.Server = None,
        token: options.Token = None,
        output: options.Output = None,
        quick: options.Quick = False,
        suite: options.Suite = None,
        workload: options.Workloads = None,
        model: options.Model = None,
        device: options.Device = None,
        batch_size: options.BatchSizes = None,
        sequence_length: options.SequenceLength = None,
        precision: options.Precision = None,
        profile: options.Profile = None,
        backend: options.Backend = None,
        python: options.Python = None,
        repeat: options.Repeat = None,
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
        as_json: terminal.Json = False,
    ) -> None:
        from macbench_agent.cli import setup
        from macbench_agent.cli.reporter import Method, Reporter
        from macbench_agent.measure import plan
        from macbench_agent.reports import settings

        limit_seconds = plan.parse_time_limit(time_limit)
        deadline = time.monotonic() + limit_seconds
        request = plan.Request(
            plan.choose(workload or [], suite, quick, model),
            batch_sizes=plan.parse_batch_sizes(batch_size),
            sequence_length=sequence_length,
            precision=precision,
            profile=profile,
            custom=Custom(image_size, classes, learning_rate),
            sustain_seconds=sustain and sustain * 60,
        )
        owner = settings.load(server=server, token=token, label=label, group=group)
        reporter = Reporter(context.obj, owner, deliver, output, as_json)
        wanted = request.wanted(backend, device)
        with setup.prepared(context.obj, python, timeout, deadline, wanted) as ready:
            cases = planned_cases(ready, request)
            plan.check_size(cases, repeat, limit_seconds)
            earlier = None
            if entry := reporter.unfinished(ready, resume):
                planned = [result.case for result in entry.signed.report.results]
                named = bool(workload or suite or quick or model)
                if plan.continues(planned, cases, named):
                    earlier, cases = entry.signed, cases if named else planned
                    repeat = max(repeat or 0, entry.repeat or 0) or None
                else:
                    terminal.err.print("The unfinished run was of other cases, so this one is new.")
            if if_changed and not earlier and reporter.is_unchanged(ready, cases):
                raise typer.Exit(reporter.skip())
            method = Method(cooldown, tune_seconds, retune, request.own_model, when_idle)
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
    vary: Annotated[
        Literal["batch-size", "sequence-length"], terminal.flag("--vary", "What to double.")
    ] = "batch-size",
    sequence_length: options.SequenceLength = None,
    precision: options.Precision = None,
    profile: options.Profile = None,
    backend: options.Backend = None,
    python: options.Python = None,
    server: options.Server = None,
    token: options.Token = None,
    output: options.Output = None,
    label: options.Label = None,
    group: options.Group = None,
    cooldown: options.Cooldown = 0,
    tune_seconds: options.TuneSeconds = options.TUNE_SECONDS,
    timeout: options.Timeout = options.TIMEOUT_SECONDS,
    as_json: terminal.Json = False,
) -> None:
    """Double the batch or the sequence until it fails or swaps, and deliver as `submit` would."""
    from macbench_agent.cli import setup
    from macbench_agent.cli.reporter import Method, Reporter
    from macbench_agent.measure import plan
    from macbench_agent.reports import settings

    if not (workload or model) or "," in (workload or ""):
        raise UserError("A sweep is of one model. Name it with --workload ID or --model.")
    (trained,) = plan.choose([workload] if workload else [], None, False, model)
    sizes, largest = plan.parse_batch_sizes(batch_size), max_batch_size
    if vary == "batch-size":
        sizes = [min(*sizes or [max(trained.batch_size // 4, 1)], largest)]
    elif trained.sequence_length:
        sequence_length = sequence_length or trained.sequence_length // 4
        largest = trained.longest_sequence or MAX_SEQUENCE_LENGTH
    else:
        raise UserError(f"{trained.id} has no sequence length to vary. Name a language workload.")
    request = plan.Request([trained], sizes[:1], sequence_length, precision, profile or "standard")
    owner = settings.load(server=server, token=token, label=label, group=group)
    reporter = Reporter(context.obj, owner, True, output, as_json)
    with setup.prepared(
        context.obj, python, timeout, wanted=request.wanted(backend, device)
    ) as ready:
        starts = planned_cases(ready, request)
        reporter.unfinished(ready, resume=False)
        method = Method(cooldown, tune_seconds, False, request.own_model)
        raise typer.Exit(reporter.sweep(ready, method, starts, vary.replace("-", "_"), largest))


def planned_cases(ready: "Setup", request: "Request") -> list["Case"]:
    """The GPU's cases come first: they are quick, and are what most people came for."""
    cases: list[Case] = []
    for suite in request.suites:
        chosen = ready.backend(ready.wanted.backend, suite)
        indexes = ready.devices(ready.wanted.device, chosen).indexes
        # Nobody with a GPU fine-tunes on the CPU, where one step can take minutes.
        for index in indexes[:1] if suite == "language" else indexes:
            gpu = None if index is None else ready.fingerprint.machine.gpus[index]
            cases += request.cases(suite, chosen, index, gpu)
    return sorted(cases, key=lambda case: case.device == "cpu")
