"""The ways in which a worker ends a trial, and what it says about each."""

import re

from macbench_shared.catalogue.failures import Failure, symptom_in
from macbench_shared.contract.events import Failed
from macbench_shared.contract.job import Job


class TrialFailed(Exception):
    """The text goes into the signed report, so it must be macbench's own wording."""

    def __init__(self, status: Failure, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class UsersMistake(Exception):
    """The user's own file is at fault, so no other case would do better.

    The text may quote the user's code. It goes to the terminal, and never into a report.
    """


class Uncheckable(Exception):
    """A user's model leaves nothing to compare with. The text says why, in macbench's words."""


def classify_error(error: Exception, job: Job) -> Failed:
    if isinstance(error, TrialFailed):
        return Failed(error.status, str(error))
    # Keras colours its messages for a terminal.
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    if isinstance(error, UsersMistake):
        cause = f" ({type(error.__cause__).__name__})" if error.__cause__ else ""
        return Failed("crashed", f"The model could not be set up{cause}.", text, True)
    kind = type(error).__name__
    if known := symptom_in(f"{kind}: {text}"):
        return Failed(known.status, known.detail)
    if job.model:
        return Failed("crashed", f"Training the model raised {kind}.", f"{kind}: {text}")
    return Failed("crashed", f"{kind}: {text}")
