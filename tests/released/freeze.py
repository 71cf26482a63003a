"""Writes a release's fixtures. In a checkout of e0c3255, with its own Python:

    PYTHONPATH=. python PATH/TO/freeze.py FOLDER

It uses that release's modules and test helpers, so a later release needs its imports adjusted.
"""

import json
import lzma
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import surface
from macbench_shared.envelope import open_report, read_report

from macbench_agent import archive, identity
from macbench_shared import withdrawal
from tests import synthetic
from tests.programs import BIN, Server, agent, environment, hasty, wait_for

SETTINGS = """\
server = "https://bench.example.org"
token = "the lab's upload token"
label = "Bench 1"
group = "lab"
group_secret = "a long shared secret"
"""
LAB = ("lab", "a long shared secret")
PRICES = f'hardware,price,currency,date,source\n"{surface.M3_MAX}",3500,USD,2026-01-01,synthetic\n'
FIGURES = (
    "workload,chip,device,batch_size,samples_per_second,source\nvgg16,Apple M2,gpu,16,9,synthetic\n"
)


def metal(plugin="1.2.0"):
    packages = {"tensorflow": "2.19.1", "keras": "3.16.0", "tensorflow-metal": plugin}
    return {"software": {"python": "3.12.0", "packages": packages}}


def synthetic_reports():
    make, result, m1 = synthetic.envelope, synthetic.result, synthetic.mac("Apple M1", 8, 8)
    noisy = {"jitter": 0.01, "watts": 40.0}
    too_large = result(workload="unet-triangles", status="out_of_memory")
    sweep = [result(5000 + size, case={"batch_size": size}) for size in (32, 256)]
    sweep.append(result(status="out_of_memory", case={"batch_size": 512}))
    return {
        "metal": make("metal", synthetic.suite(4000, **noisy), label="synthetic", **metal()),
        "metal-1.1": make("old", [result(900), too_large], m1, **metal("1.1.0")),
        "card": make("card", synthetic.suite(20000, **noisy), synthetic.workstation()),
        "sweep": make("metal", sweep, kind="sweep", day=1, **metal()),
        "member-1": make(
            "member", [result([5000, 5010, 4990])], group=LAB, label="Studio", **metal()
        ),
        "member-2": make(
            "member", [result([3000, 3010, 2990])], group=LAB, label="Studio", day=1, **metal()
        ),
        "held": make("held", [result(1e8)], **metal()),
        "approved": make("approved", [result(800)], m1, duration_seconds=0.1, **metal()),
        "hidden": make("hidden", [result(4100)], **metal()),
        "banned": make("banned", [result(4200)], **metal()),
        "withdrawn": make("withdrawn", [result(4300)], **metal()),
    }


def measure(home, reports):
    """A real run with its tuning, left in the outbox, and one that is stopped half way."""
    (home / "settings.toml").write_text(SETTINGS)
    run = ["run", "--workload", "cifar10-tutorial", "--device", "cpu"]
    real = reports / "real-cpu.json"
    agent(*run, "--profile", "both", "--tune-seconds", 1, "--output", real, **hasty())
    archive.queue(read_report(real), "https://bench.example.org")
    command = [BIN / "macbench-agent", *run, "--repeat", "3"]
    with subprocess.Popen(command, env=environment(**hasty())) as running:
        wait_for((home / "state" / f"{identity.local_name()}.journal").exists, 600)
        running.send_signal(signal.SIGTERM)


def serve(scratch, folder):
    """Fills a server, and returns its part of the surface."""
    signed = {file.stem: read_report(file) for file in sorted((folder / "reports").iterdir())}
    with Server(scratch / "served", "--no-rate-limit") as server:
        for each in signed.values():
            server.upload(each.envelope).raise_for_status()
        server.operate("approve", signed["approved"].id, "--reason", "Its clock jumped.")
        server.operate("hide", signed["hidden"].id)
        server.operate("ban", signed["banned"].report.public_key)
        gone = signed["withdrawn"].id
        request = withdrawal.sign(gone, synthetic.key("withdrawn"))
        server.http.post(f"/api/v1/reports/{gone}/withdrawal", content=request).raise_for_status()
        for name, text in (("prices", PRICES), ("published", FIGURES)):
            (scratch / "table.csv").write_text(text)
            server.operate(f"import-{name}", scratch / "table.csv")
        server.operate("backup", folder / "backup")
        server.operate("snapshot", folder / "snapshot")
        decided = {name: server.operate(name).stdout for name in ("held", "log")}
        (folder / "decided.json").write_text(json.dumps(decided, indent=1))
        lines = list(surface.routes(server, signed["metal"].id, signed["metal"].envelope))
    database = (scratch / "served/server/macbench.duckdb").read_bytes()
    (folder / "macbench.duckdb.xz").write_bytes(lzma.compress(database))
    return lines


def main(folder, scratch):
    home, reports = scratch / "home", folder / "reports"
    home.mkdir()
    reports.mkdir(parents=True)
    os.environ.update(
        MACBENCH_HOME=str(home),
        MACBENCH_LOCK_FILE=str(scratch / "lock"),
        MACBENCH_MACHINE_ID="frozen",
    )
    for name, envelope in synthetic_reports().items():
        (reports / f"{name}.json").write_bytes(open_report(envelope).envelope)
    measure(home, reports)
    shutil.copytree(home, folder / "home", ignore=shutil.ignore_patterns("logs", "*.lock"))
    parts = {
        "commands": surface.commands(),
        "keys": surface.printed_keys(reports / "real-cpu.json"),
        "routes": serve(scratch, folder),
    }
    (folder / "surface").mkdir()
    for name, lines in parts.items():
        text = "".join(f"{line}\n" for line in sorted(set(lines)))
        (folder / "surface" / f"{name}.txt").write_text(text)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]).absolute(), Path(scratch))
