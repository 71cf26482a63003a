"""The `code` in a server's refusal, by which an agent knows that macbench sent it."""

from enum import StrEnum


class Code(StrEnum):
    INVALID_REPORT = "macbench.invalid_report"
    WITHDRAWN = "macbench.withdrawn"
    SERVER_TOO_OLD = "macbench.server_too_old"


# The report itself is at fault, so sending it again cannot help.
FINAL = (Code.INVALID_REPORT, Code.WITHDRAWN)
