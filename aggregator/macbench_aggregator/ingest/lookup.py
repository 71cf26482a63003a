"""Finds a report from what a person typed or pasted: its id, the start of it, or its link."""

import re

from macbench_aggregator.ingest.admission import Refusal
from macbench_aggregator.store.database import Cursor, rows_of

# As many as a page shows.
MIN_DIGITS = 8
ID_DIGITS = 64
# A decision outlives its report: that may be withdrawn, or newer than a backup that was restored.
_MATCHING = """
SELECT id FROM reports WHERE starts_with(id, $1)
UNION SELECT subject FROM decisions WHERE starts_with(subject, $1) AND len(subject) = 64
LIMIT 2
"""


def find_report_id(db: Cursor, typed: str) -> str:
    """The whole id. A whole id that was typed is returned whether or not it is stored."""
    text = typed.strip().lower().rstrip(".…/")
    in_link = re.search(r"(?:[?&]id=|reports/)([0-9a-f]+)", text)
    digits = in_link[1] if in_link else text.removesuffix(".json")
    if not re.fullmatch(f"[0-9a-f]{{{MIN_DIGITS},{ID_DIGITS}}}", digits):
        raise Refusal(
            404,
            f"This server has no report {typed[:80]!r}. Give a report's link, its id, "
            f"or at least the first {MIN_DIGITS} digits of its id.",
        )
    if len(digits) == ID_DIGITS:
        return digits
    found: list[str] = [report_id for (report_id,) in rows_of(db, _MATCHING, digits)]
    if not found:
        raise Refusal(404, f"This server has no report whose id starts with {digits}. Check it.")
    if len(found) > 1:
        raise Refusal(409, f"Several reports' ids start with {digits}. Give more of the digits.")
    return found[0]
