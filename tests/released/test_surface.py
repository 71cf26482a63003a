"""All that the release offered is still there. Additions pass."""

import subprocess
import sys

import pytest

from macbench_agent.cli.options import Exit
from tests.released import surface
from tests.released.conftest import FROZEN, frozen_report


def missing(part, lines):
    released = (FROZEN / "surface" / f"{part}.txt").read_text().splitlines()
    assert released
    return sorted(set(released).difference(lines))


def test_commands_flags_variables_and_exit_codes():
    assert missing("commands", surface.commands()) == []
    assert (Exit.NOTHING_MEASURED, Exit.NOT_DELIVERED, Exit.SLOWER) == (3, 4, 5)


@pytest.mark.command
def test_the_keys_that_json_prints(old_home):
    assert missing("keys", surface.printed_keys(FROZEN / "reports/real-cpu.json")) == []


@pytest.mark.server
def test_routes_parameters_and_columns(old_data):
    known = frozen_report("metal")
    assert missing("routes", surface.routes(old_data, known.id, known.envelope)) == []


@pytest.mark.worker
def test_the_import_in_printed_recipes():
    script = (
        "import keras; from macbench_workloads.fused import fuse;"
        "assert isinstance(fuse(keras.optimizers.Adam()), keras.optimizers.Adam)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
