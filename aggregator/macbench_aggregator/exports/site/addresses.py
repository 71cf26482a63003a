"""Where a site is, and the path of each of its pages. No path holds a contributor's own text."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class About:
    """What a site says about itself, beyond its reports. A snapshot knows none of it."""

    url: str | None = None
    repository_url: str | None = None
    form_url: str | None = None
    # The account behind each report, by the report's id.
    contributors: Mapping[str, str] = field(default_factory=dict)
    is_synthetic: bool = False
    # Whether a report that is held out of the ranking has a page, which tells its owner why.
    shows_held: bool = False


def report_page(report_id: str) -> str:
    return f"report/{report_id}.html"


def workload_page(workload: str) -> str:
    return f"workload/{workload}.html"


def hardware_page(name: str) -> str:
    """Names that differ only in case or punctuation still get pages of their own."""
    words = "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:60]
    return f"hardware/{words}-{hashlib.sha256(name.encode()).hexdigest()[:10]}.html"
