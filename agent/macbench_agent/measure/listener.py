"""How a run tells its caller what is happening. The terminal is one listener."""

from collections.abc import Sequence

from macbench_shared.catalogue.case import Case
from macbench_shared.contract.events import Event
from macbench_shared.contract.report import Result


class Listener:
    """This one ignores everything. Override the methods that you want."""

    def notice(self, text: str) -> None:
        """Something that the user should read, in whole sentences."""

    def confirm(self, question: str) -> bool:
        """Whether the user agrees. The answer is no if nobody is there to ask."""
        return False

    def planned(self, cases: Sequence[Case]) -> None:
        """These cases will be measured. A sweep adds more as it goes."""

    def trial_started(self, case: Case, seconds_left: float | None) -> None:
        """`seconds_left` is a forecast for the whole run, where one can be made."""

    def worker_event(self, event: Event | None) -> None:
        """Called for each event, and with None several times a second in between."""

    def trial_finished(self, result: Result) -> None:
        """`result` has all the trials of its case so far."""
