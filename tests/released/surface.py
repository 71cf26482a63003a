"""What users' scripts can rely on, as lines of text. It runs on today's code and on a release's."""

import csv
import io
import json
import re

import typer
from typer.testing import CliRunner

from macbench_agent.cli import app as agent
from macbench_agent.cli.options import Exit
from macbench_aggregator.cli import app as server

M3_MAX = "Apple M3 Max (40-core GPU, laptop)"
RTX_4090 = "NVIDIA GeForce RTX 4090 (24 GB, desktop)"
_PAIR = {"hardware": [M3_MAX, RTX_4090], "workload": "cifar10-cnn"}
TABLES = {
    **dict.fromkeys(["leaderboard", "published", "generations", "value", "results"]),
    **dict.fromkeys(["compare", "compare/curves", "compare/fits"], _PAIR),
    **dict.fromkeys(["fleet/lab", "fleet/lab/history", "reports/{id}/standing"]),
}


def commands():
    """Each command with its arguments, flags, their variables and choices; and the exit codes."""
    for app in (agent, server):
        for name, command in typer.main.get_command(app).commands.items():
            start = f"{app.info.name} {name}"
            yield start
            arguments = [each for each in command.params if each.param_type_name == "argument"]
            yield from (f"{start} argument {place}" for place in range(1, len(arguments) + 1))
            for option in (each for each in command.params if each not in arguments):
                flag = f"{start} {option.opts[0]}"
                yield flag
                usage = option.get_help_record(typer.Context(command))[0]
                if choices := re.search(r"\w+(\|\w+)+", usage):
                    yield from (f"{flag} {choice}" for choice in choices[0].split("|"))
                if option.envvar:
                    yield f"{flag} ${option.envvar}"
    yield from (f"exit {code.value}" for code in Exit)


def printed_keys(report):
    """The keys that --json prints. `submit`, `run` and `sweep` print the rows of `show`."""
    calls = [
        *(["show", report], ["verify", report], ["verify", "missing.json"], ["history"]),
        *(["compare", report, report], ["upload", report, "--server", ""]),
        *(["workloads"], ["fingerprint"]),
    ]
    for call in calls:
        ended = CliRunner().invoke(agent, [*map(str, call), "--json"])
        keys = _keys(json.loads(ended.stdout))
        # Which packages are listed depends on the installation.
        yield from (f"{call[0]} --json: {key}" for key in keys if ".packages." not in key)


def routes(running, report_id, envelope):
    """Each route with its parameters, and the columns of each table as JSON and as CSV."""
    for path, methods in running.http.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            start = f"{method.upper()} {path}"
            yield start
            yield from (f"{start} ?{each['name']}" for each in operation.get("parameters", ()))
    for route, given in TABLES.items():
        path, parameters = route.format(id=report_id), given or {}
        yield from (f"{route} json: {key}" for key in _keys(running.get(path, **parameters)))
        answer = running.http.get(f"/api/v1/{path}", params=parameters | {"format": "csv"})
        yield from (f"{route} csv: {name}" for name in next(csv.reader(io.StringIO(answer.text))))
    yield from (f"upload json: {key}" for key in running.upload(envelope).json())
    yield from (
        f"top --json: {k}" for k in _keys(json.loads(running.operate("top", "--json").stdout))
    )
    for command in ("held", "log"):
        names = running.operate(command).stdout.splitlines()[0].split("\t")
        yield from (f"{command} column {place}: {name}" for place, name in enumerate(names, 1))


def _keys(value, prefix=""):
    if isinstance(value, list):
        return {key for item in value for key in _keys(item, prefix)}
    if isinstance(value, dict):
        nested = (_keys(item, f"{prefix}{key}.") for key, item in value.items())
        return {prefix + key for key in value}.union(*nested)
    return set()
