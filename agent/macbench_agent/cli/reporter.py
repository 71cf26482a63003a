"""One report's life: measure, sign after every trial, keep, show, deliver."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from macbench_agent.cli import comparing, delivery, display, peers
from macbench_agent.cli.options import Exit
from macbench_agent.cli.progress import Progress
from macbench_agent.cli.setup import Setup
from macbench_agent.machine.platforms import Platform
from macbench_agent.measure import journal, plan
from macbench_agent.measure.forecast import Forecast
from macbench_agent.measure.own_model import OwnModel
from macbench_agent.measure.run import Run
from macbench_agent.measure.trials import Trials
from macbench_agent.measure.tuning import Tuner
from macbench_agent.reports import archive, identity
from macbench_agent.reports.client import Client
from macbench_agent.reports.settings import Owner
from macbench_shared import terminal
from macbench_shared.contract.envelope import Signed, public_key_of, sign_report
from macbench_shared.contract.machine import software_facts
from macbench_shared.contract.report import SCHEMA_VERSION, Case, Report, Result
from macbench_shared.errors import UserError
from macbench_shared.terminal import err


@dataclass(frozen=True)
class Method:
    cooldown_seconds: float
    tune_seconds: float
    retune: bool
    own_model: OwnModel | None
    when_idle: bool = False


class Reporter:
    """Whatever can refuse a run does so when this is made, before time is spent on it."""

    def __init__(
        self, platform: Platform, owner: Owner, deliver: bool, output: Path | None, as_json: bool
    ) -> None:
        if output and (output.is_dir() or not os.access(output.parent, os.W_OK)):
            raise UserError(
                f"Cannot write {output}. Name a file in a folder that you can write to."
            )
        self._owner, self._deliver, self._output, self._as_json = owner, deliver, output, as_json
        self._key = identity.signing_key(platform)
        self._public_key = public_key_of(self._key)
        self._membership = owner.membership(self._public_key)

    def unfinished(self, setup: Setup, resume: bool) -> journal.Entry | None:
        """The run to go on from. One that is not resumed is kept as it stands."""
        entry = journal.read(setup.platform)
        if entry is None:
            return None
        archive.keep(entry.signed)
        report = entry.signed.report
        same = (
            _same_software(report, setup) and report.machine.gpus == setup.fingerprint.machine.gpus
        )
        if resume and same and report.kind == "suite":
            return entry
        err.print(
            f"An earlier run did not finish; what it measured is report {entry.signed.id[:12]}."
        )
        return None

    def is_unchanged(self, setup: Setup, asked: Sequence[Case]) -> bool:
        """Whether the last whole report of this kind was made with today's software."""
        for signed in reversed(archive.history(self._public_key)):
            report = signed.report
            whole = all(result.status != "interrupted" for result in report.results)
            measured = [result.case for result in report.results if result.status == "ok"]
            if report.kind == "suite" and whole and plan.covers(measured, asked):
                return _same_software(report, setup)
        return False

    def skip(self) -> int:
        """Measure nothing, but send what waits. Returns the exit code."""
        err.print("The software is the same as in the last report, so nothing was measured.")
        if self._as_json:
            terminal.show_json([])
        fates = self._send_outbox() if self._deliver else []
        return 0 if delivery.all_arrived(fates) else Exit.NOT_DELIVERED

    def suite(
        self,
        setup: Setup,
        method: Method,
        cases: Sequence[Case],
        repeat: int | None,
        earlier: Signed | None,
    ) -> int:
        return self._run(
            setup, method, lambda run: run.measure(cases, repeat), cases, repeat, earlier
        )

    def sweep(
        self, setup: Setup, method: Method, starts: Sequence[Case], varied: str, largest: int
    ) -> int:
        def work(run: Run) -> bool:
            for start in starts:
                run.sweep(start, varied, largest)
            return True

        return self._run(setup, method, work, starts, kind="sweep")

    def _run(
        self,
        setup: Setup,
        method: Method,
        work: Callable[[Run], bool],
        cases: Sequence[Case],
        repeat: int | None = 1,
        earlier: Signed | None = None,
        kind: Literal["suite", "sweep"] = "suite",
    ) -> int:
        # A sweep finds its cases as it goes.
        planned = cases if kind == "suite" else ()

        def checkpoint() -> Signed | None:
            if not run.results:
                return None
            results = {case: Result(case=case, status="interrupted") for case in planned}
            assert setup.fingerprint.software
            report = Report(
                schema_version=SCHEMA_VERSION,
                public_key=self._public_key,
                agent_version=version("macbench"),
                kind=kind,
                synthetic=setup.platform.synthetic,
                label=self._owner.label or None,
                group=self._membership,
                started_at=started_at,
                duration_seconds=time.monotonic() - started,
                machine=setup.fingerprint.machine,
                system=setup.fingerprint.system,
                software=setup.fingerprint.software,
                results=tuple((results | run.results).values()),
            )
            signed = sign_report(report, self._key)
            journal.write(setup.platform, journal.Entry(signed, repeat))
            return signed

        forecast = Forecast(method.cooldown_seconds, method.tune_seconds)
        whole = interrupted = False
        working = setup.working(method.when_idle, cases[0].gpu_index)
        with working, Progress(err, forecast, checkpoint) as progress:
            trials = Trials(
                setup.fingerprint,
                setup.worker,
                progress.heard,
                method.own_model,
                setup.deadline,
                repeat != 1,
            )
            tuner = Tuner(trials, method.tune_seconds, method.retune)
            run = Run(trials, tuner, forecast, progress, method.cooldown_seconds)
            started_at, started = datetime.now(UTC), time.monotonic()
            if earlier:
                started -= earlier.report.duration_seconds
                run.results = {
                    r.case: r for r in earlier.report.results if r.status != "interrupted"
                }
                err.print(f"Resuming, with {len(run.results)} of {len(planned)} cases measured.")
            try:
                whole = work(run)
            except KeyboardInterrupt:
                interrupted = True
        signed = checkpoint()
        if signed is None:
            err.print("The run ended before anything had finished, so there is no report.")
            return Exit.INTERRUPTED if interrupted else Exit.NOTHING_MEASURED
        kept = self._keep(signed)
        if earlier:
            archive.supersede(earlier)
        self._show(signed, kept, offline=interrupted)
        if not whole:
            goes_on = " --resume goes on." if planned else ""
            err.print(f"Stopped early. What had finished is kept.{goes_on}")
        else:
            journal.clear(setup.platform)
        if interrupted:
            return Exit.INTERRUPTED
        fates = self._send_outbox() if self._deliver else []
        if not delivery.all_arrived([fate for fate in fates if fate["id"] == signed.id]):
            return Exit.NOT_DELIVERED
        return 0 if any(r.status == "ok" for r in signed.report.results) else Exit.NOTHING_MEASURED

    def _keep(self, signed: Signed) -> Path:
        """Everything is stored before anything is printed, since printing can fail."""
        kept = archive.keep(signed)
        if self._deliver and self._owner.server:
            archive.queue(signed, self._owner.server)
        elif self._deliver:
            archive.file_locally(signed)
        if self._output:
            self._output.write_bytes(signed.envelope)
        return kept

    def _show(self, signed: Signed, kept: Path, offline: bool) -> None:
        report, server = signed.report, self._owner.server
        if self._as_json:
            terminal.show_json(display.rows(report))
        else:
            history = [each.report for each in archive.history(self._public_key)]
            drifted = comparing.beside_earlier_runs(report, history)
            terminal.show("", *display.describe(report), *drifted, "")
            asked = Client(server) if self._deliver and server and not offline else None
            terminal.show(*peers.describe(report, asked))
        err.print(f"The signed report is {kept}")
        if self._deliver and not server:
            delivery.tell_filed(signed)

    def _send_outbox(self) -> list[delivery.Fate]:
        return delivery.send(archive.waiting(), self._owner.server, self._owner.token)


def _same_software(report: Report, setup: Setup) -> bool:
    assert setup.fingerprint.software
    now = software_facts(setup.fingerprint.system, setup.fingerprint.software)
    return software_facts(report.system, report.software) == now
