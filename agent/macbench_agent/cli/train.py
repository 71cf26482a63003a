"""The command that trains whole epochs."""

from pathlib import Path
from typing import Annotated, Any

import typer

from macbench_agent.cli import options
from macbench_agent.cli.measure import planned_cases
from macbench_shared import terminal
from macbench_shared.catalogue.backends import DEFAULT_BACKEND
from macbench_shared.contract.job import Custom, Training
from macbench_shared.errors import UserError


def train(
    context: typer.Context,
    workload: options.Workload,
    epochs: Annotated[int, terminal.flag("--epochs", "How many.", min=1, metavar="N")],
    batch_size: Annotated[
        str | None, terminal.flag("--batch-size", "Default: the workload's own.", metavar="N")
    ] = None,
    device: Annotated[
        str | None, terminal.flag("--device", "cpu, gpu or gpu:N. Default: a GPU if there is one.")
    ] = None,
    checkpoint_dir: Annotated[
        Path | None, terminal.flag("--checkpoint-dir", "Save each epoch's weights.", metavar="DIR")
    ] = None,
    archives: Annotated[
        Path | None,
        terminal.flag(
            "--archives", "Where the data's archives already are.", exists=True, metavar="DIR"
        ),
    ] = None,
    image_size: options.ImageSize = None,
    classes: options.Classes = None,
    learning_rate: options.LearningRate = None,
    python: options.Python = None,
    timeout: options.Timeout = options.TIMEOUT_SECONDS,
    as_json: terminal.Json = False,
) -> None:
    """Train whole epochs on the real data, timing training and validation apart."""
    from dataclasses import replace

    from macbench_agent.cli import setup
    from macbench_agent.cli.display import epoch_line
    from macbench_agent.cli.progress import Progress
    from macbench_agent.measure import plan
    from macbench_agent.measure.forecast import Forecast
    from macbench_agent.measure.trials import Trials
    from macbench_shared import paths
    from macbench_shared.catalogue.workloads import find_workload

    chosen, sizes = find_workload(workload), plan.parse_batch_sizes(batch_size)
    request = plan.Request([chosen], sizes, custom=Custom(image_size, classes, learning_rate))
    if chosen.suite != "classic":
        raise UserError(f"`train` is for the Keras workloads. Use `run --workload {chosen.id}`.")
    if len(sizes) > 1:
        raise UserError("`train` takes one batch size. Run it once for each.")
    if classes and classes < chosen.classes and chosen.data.public:
        raise UserError(
            f"{chosen.data.name} has {chosen.classes} classes. Give at least that many."
        )
    if checkpoint_dir:
        checkpoint_dir.mkdir(parents=True, exist_ok=True)
    training = Training(
        epochs,
        str(paths.folder("datasets")),
        str(archives) if archives else None,
        str(checkpoint_dir) if checkpoint_dir else None,
    )
    finished: list[dict[str, Any]] = []

    def on_event(event: dict[str, Any]) -> None:
        if event["event"] == "epoch":
            finished.append({name: value for name, value in event.items() if name != "event"})
            (terminal.err if as_json else terminal.out).print(epoch_line(finished[-1]))

    wanted = request.wanted(DEFAULT_BACKEND, device)
    with setup.prepared(context.obj, python, timeout, wanted=wanted) as ready:
        case = planned_cases(ready, request)[0]
        try:
            with (
                ready.working(gpu_index=case.gpu_index),
                Progress(terminal.err, Forecast(), on_event=on_event) as progress,
            ):
                progress.training(case)
                trials = Trials(ready.fingerprint, ready.worker, progress.heard)
                job = replace(trials.job(case), task="train", training=training)
                outcome = trials.attempt(case, job)
        finally:
            if as_json:
                terminal.show_json(finished)
    if outcome.status != "ok":
        raise UserError(f"Training stopped. {outcome.detail}")
