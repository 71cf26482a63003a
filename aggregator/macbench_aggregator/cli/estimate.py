"""`macbench-server estimate`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from macbench_shared import terminal
from macbench_shared.catalogue.language import CONFIGS, MAX_CONFIG_BYTES, LanguagePrecision

_MODEL = f"{', '.join(CONFIGS)}, or a config.json or its folder."


def estimate(
    model: Annotated[str | None, typer.Option(help=_MODEL, metavar="NAME|FILE")] = None,
    training: Annotated[Literal["lora", "full"], typer.Option(help="What is trained.")] = "lora",
    tokens: Annotated[str, typer.Option(help="Of all epochs together.", metavar="COUNT")] = "10M",
    batch_size: Annotated[int, typer.Option(help="Sequences in a step.")] = 1,
    sequence_length: Annotated[int, typer.Option(help="Tokens in a sequence.")] = 1024,
    precision: Annotated[
        LanguagePrecision | None, typer.Option(help="Default: bfloat16 on GPUs, float32 on CPUs.")
    ] = None,
    device: Annotated[Literal["cpu", "gpu"] | None, typer.Option(help="Default: both.")] = None,
    as_json: terminal.Json = False,
) -> None:
    """Estimate the memory and hours of a fine-tune on each measured machine."""
    from macbench_aggregator.cli.remote import connect
    from macbench_aggregator.exports import sheets
    from macbench_aggregator.views.estimate import CAVEAT, Estimate

    question = {
        "training": training,
        "tokens": tokens,
        "batch_size": batch_size,
        "sequence_length": sequence_length,
        "precision": precision,
        "device": device,
    }
    config = _config_at(Path(model)) if model and model not in CONFIGS else None
    with connect() as remote:
        if config is None:
            rows = remote.get("estimate", model=model, **question).json()
        else:
            rows = remote.post("estimate", config, **question)
    if as_json:
        terminal.show_json(rows)
        return
    found = [Estimate(**row) for row in rows]
    sheet = sheets.sheet(Estimate, found, ("hardware", "how", "memory_gb", "needed_gb", "hours"))
    remarks = [
        f"{row.hardware}: {text}" if row.hardware else text
        for row in found
        for text in (row.rests_on and f"Rests on {row.rests_on}.", row.note)
        if text
    ]
    table = terminal.table(sheet.headers, sheet.cells, left=2)
    terminal.show(table, sheet.context, "", *dict.fromkeys(remarks), "", CAVEAT)


def _config_at(path: Path) -> bytes | None:
    if not path.exists():
        return None
    with (path / "config.json" if path.is_dir() else path).open("rb") as file:
        return file.read(MAX_CONFIG_BYTES + 1)
