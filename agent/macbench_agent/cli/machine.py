"""Commands that describe this machine and the suite."""

from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from macbench_agent.cli import options
from macbench_shared import terminal
from macbench_shared.catalogue.workloads import QUICK, WORKLOADS


def workloads(as_json: options.Json = False) -> None:
    """List the workloads."""
    if as_json:
        terminal.show_json(
            [
                asdict(w) | asdict(w.data) | {"dataset": w.data.name, "quick": w.id in QUICK}
                for w in WORKLOADS.values()
            ]
        )
        return
    rows = [
        [w.id, w.title, str(w.batch_size), f"{w.parameters:,}", "yes" if w.in_score else "no"]
        for w in WORKLOADS.values()
    ]
    terminal.show(terminal.table(["id", "model", "batch", "parameters", "scored"], rows, left=2))


def fingerprint(
    context: typer.Context,
    replay: Annotated[
        Path | None, terminal.flag("--replay", "Read a captured folder instead.", metavar="DIR")
    ] = None,
    python: options.Python = None,
    as_json: options.Json = False,
) -> None:
    """Show all that a report says about this machine."""
    from macbench_agent.machine import captures
    from macbench_agent.machine.interpreter import choose
    from macbench_shared.analysis.narrative import facts

    with TemporaryDirectory() as scratch:
        if replay:
            described = captures.replay(replay)
        else:
            described = context.obj.fingerprint(choose(Path(scratch), python).software)
    if as_json:
        terminal.show_json(described.model_dump())
    else:
        terminal.show(terminal.table(["fact", "value"], facts(described.model_dump()), left=2))


def doctor(
    context: typer.Context,
    capture: Annotated[
        Path | None,
        terminal.flag("--capture", "Save redacted output here, for a bug report.", metavar="DIR"),
    ] = None,
    python: options.Python = None,
    as_json: options.Json = False,
) -> None:
    """Explain what is wrong with the set-up, and how to mend it."""
    from macbench_agent.machine import captures
    from macbench_agent.machine import doctor as diagnosis
    from macbench_agent.machine.interpreter import choose
    from macbench_shared.analysis.narrative import machine_line

    with TemporaryDirectory() as scratch:
        interpreter = choose(Path(scratch), python)
        described = context.obj.fingerprint(interpreter.software)
        trouble = diagnosis.try_imports(interpreter)
    findings = diagnosis.diagnose(context.obj, described, trouble)
    problems = [finding for finding in findings if finding.level == "problem"]
    if capture:
        captures.save(capture, context.obj, described, trouble.log)
        terminal.err.print(f"Saved the capture in {capture}.")
    if as_json:
        terminal.show_json([asdict(finding) for finding in findings])
    else:
        terminal.show(machine_line(described.machine))
        terminal.show(*(f"{f.level.title()}: {f.message}\n  {f.remedy}" for f in findings))
        if any("pip install" in finding.remedy for finding in findings):
            terminal.show(f"For `pip`, use `{interpreter.python} -m pip`.")
        if not problems:
            terminal.show(f"No problems found. GPUs that TensorFlow sees: {trouble.gpus}.")
    raise typer.Exit(1 if problems else 0)
