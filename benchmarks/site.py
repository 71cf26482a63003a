"""How long a static site takes to build, and how that grows. Every report is synthetic.

Arguments: the numbers of reports. Each is a whole classic suite on a GPU and on a CPU, from its own
account.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import target
from tests.programs import operate
from tests.synthetic import crowd

MAX_SECONDS_FOR_5000 = 300


def main(counts: list[int]) -> None:
    for count in counts:
        with TemporaryDirectory() as scratch:
            board, site = Path(scratch, "board"), Path(scratch, "site")
            for number, envelope in enumerate(crowd(count)):
                (folder := board / "reports" / f"synthetic-{number}").mkdir(parents=True)
                (folder / "report.json").write_bytes(envelope)
            started = time.monotonic()
            operate("site", board, "--output", site, home=Path(scratch, "home"))
            seconds = time.monotonic() - started
            megabytes = sum(file.stat().st_size for file in site.rglob("*")) / 1e6
        target(
            f"{count:,} reports: {seconds:.0f} s, {megabytes:.0f} MB",
            seconds <= MAX_SECONDS_FOR_5000 * max(count / 5000, 1),
        )


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or [1250, 2500, 5000])
