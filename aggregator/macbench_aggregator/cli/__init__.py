"""`macbench-server`. Commands import what they need when they run, so that --help is quick."""

import sys

from macbench_aggregator.cli import data, estimate, fleet, operations
from macbench_shared import terminal

app = terminal.application("macbench-server", "Keep signed reports, and serve their leaderboard.")
app.command()(operations.serve)
app.command()(data.top)
app.command()(fleet.fleet)
app.command()(data.export)
app.command()(estimate.estimate)
app.command("import")(data.import_reports)
for command in (
    data.import_published,
    data.import_prices,
    data.snapshot,
    operations.backup,
    operations.restore,
    operations.rebuild,
    operations.held,
    operations.approve,
    *operations.RULINGS,
    operations.log,
):
    app.command()(command)


@app.callback()
def common_options(version: terminal.Version = False) -> None:
    """The options that come before any command."""


def main() -> None:
    try:
        terminal.run(app)
    except ModuleNotFoundError as error:
        terminal.err.print(
            f"Error: the server needs {error.name}. "
            "In the macbench checkout, run `make install` or `pip install '.[server]'`."
        )
        sys.exit(1)
