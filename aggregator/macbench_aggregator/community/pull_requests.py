"""Checks a board's folder, as a pull request would leave it."""

from pathlib import Path

from macbench_aggregator.community import git
from macbench_aggregator.community.folder import REPORTS, WITHDRAWALS, Folder, received_at


def problems(folder: Folder, base: str | None, account: str | None) -> dict[Path, str]:
    """By file. With `base`, only in what differs from that commit.

    `account` is the author of the change, who may only add to their own reports.
    """
    if not base:
        return folder.problems
    found = {}
    ids = {entry.file: report_id for report_id, entry in folder.entries.items()}
    for file, is_new in git.changes(folder.path, base).items():
        problem = folder.problems.get(file)
        if account:
            problem = problem or _overreach(folder, file, is_new, account.lower(), ids.get(file))
        if problem:
            found[file] = problem
    return found


def _overreach(
    folder: Folder, file: Path, is_new: bool, account: str, report_id: str | None
) -> str | None:
    if not is_new:
        return "Only the maintainer changes or deletes files. To withdraw a report, use the form."
    if file.is_relative_to(folder.path / WITHDRAWALS):
        return "A withdrawal goes through the form."
    if folder.account_of(file) != account:
        return f"Your reports belong in {folder.path / REPORTS / account}, and only there."
    if not report_id:
        return "Add only the .json files that macbench-agent wrote."
    if received_at(file):
        return "Its name starts with a time of arrival, which only the board gives. Rename it."
    if folder.decisions.bans(
        account, folder.entries[report_id].submission.signed.report.public_key
    ):
        return "The board's maintainer has banned this account or this machine's key."
    return None
