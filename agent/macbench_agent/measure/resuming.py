"""Whether a run continues an unfinished one, and whether it is needed at all."""

from importlib.metadata import version

from macbench_agent.measure import journal, plan
from macbench_agent.measure.request import Request
from macbench_agent.measure.setup import Setup
from macbench_agent.reports import archive
from macbench_shared.contract.machine import software_facts
from macbench_shared.contract.report import Report


def run_to_continue(
    request: Request, setup: Setup, model_digest: str | None
) -> journal.Entry | None:
    """An unfinished run that is not continued stays in the archive as it stands."""
    if (entry := journal.read(setup.platform)) is None:
        return None
    archive.keep(entry.signed)
    report, notice = entry.signed.report, setup.worker.listener.notice
    kept = f"An earlier run did not finish. What it measured is report {entry.signed.id[:12]}."
    if not request.resume:
        notice(kept)
        return None
    planned = [result.case for result in report.results]
    if not _has_same_software(report, setup):
        reason = "the software has changed"
    elif report.machine.gpus != setup.fingerprint.machine.gpus:
        reason = "the GPUs have changed"
    elif report.kind != "suite" or not plan.continues(
        planned, setup.cases, request.names_workloads
    ):
        reason = "it measured other cases"
    elif entry.model_digest != model_digest:
        reason = "the model has changed"
    else:
        return entry
    notice(f"{kept} This run starts anew, because {reason}.")
    return None


def is_unchanged(setup: Setup, public_key: str) -> bool:
    """Whether the last whole report of this kind was made with today's software."""
    for signed in archive.newest_first(public_key):
        report = signed.report
        is_whole = all(result.status != "interrupted" for result in report.results)
        measured = [result.case for result in report.results if result.status == "ok"]
        if report.kind == "suite" and is_whole and plan.covers(measured, setup.cases):
            return _has_same_software(report, setup)
    return False


def _has_same_software(report: Report, setup: Setup) -> bool:
    assert setup.fingerprint.software
    now = software_facts(setup.fingerprint.system, setup.fingerprint.software)
    # Another release of macbench may measure a case in another way.
    is_same_release = report.agent_version == version("macbench")
    return is_same_release and software_facts(report.system, report.software) == now
