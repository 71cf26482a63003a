"""Every page in light and dark, at desktop and phone width: `screenshots DIR [REAL_REPORT...]`.

With reports named, the server holds those alone; otherwise synthetic machines. `DIR/empty.png` is
the front page before any report, which is docs/leaderboard.png.
"""

import sys
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlencode

from playwright.sync_api import sync_playwright

from tests import browsing, market, synthetic
from tests.programs import Server

SCREENS = {"desktop": (1200, 1500), "phone": (390, 1500)}


def fleet() -> list[bytes]:
    return [
        synthetic.envelope(
            number,
            synthetic.suite(
                (5800 + 50 * number + day) * (0.8 if upgraded else 1), jitter=0.02, samples=15
            ),
            day=day,
            label=f"synthetic {number}",
            group=("synthetic", "a synthetic secret"),
            system={"os": "macos", "os_version": "27.0" if upgraded else "26.1"},
        )
        for number, day in product(range(4), range(10))
        for upgraded in [number == 0 and day > 5]
    ]


def main() -> None:
    folder, real = Path(sys.argv[1]), [Path(name).read_bytes() for name in sys.argv[2:]]
    with (
        TemporaryDirectory() as home,
        Server(home, "--no-rate-limit") as server,
        sync_playwright() as playwright,
    ):
        browser = browsing.launch(playwright)

        def shoot(links: dict[str, str], width: int, height: int, theme: str = "light") -> None:
            page = browser.new_page(color_scheme=theme, viewport={"width": width, "height": height})
            for name, link in links.items():
                browsing.visit(page, f"{server.url}/{link}")
                page.wait_for_timeout(1000)
                page.screenshot(path=folder / f"{name}.png")
            page.close()

        shoot({"empty": ""}, 1100, 1060)
        sent = real or [*synthetic.crowd(300), *market.reports(), *fleet()]
        report = server.upload_all(sent)[-1]["id"]
        names = list(dict.fromkeys(row["hardware"] for row in server.get("leaderboard")))[:40:8]
        prices = [f"{name}={4000 - 600 * place}" for place, name in enumerate(names) if not real]
        links = {
            "leaderboard": "",
            "score": "?workload=score",
            "hardware": "hardware?" + urlencode({"name": names[-1]}),
            "generations": "generations?" + urlencode({"baseline": names[-1]}),
            "compare": "compare?" + urlencode({"hardware": names[:3]}, True),
            "value": "value?" + urlencode({"price": prices, "budget": 3000}, True),
            "fleet": "fleet" if real else "fleet?group=synthetic",
            "report": f"report?id={report}",
            "method": "method",
        }
        for theme, (screen, size) in product(("light", "dark"), SCREENS.items()):
            shoot({f"{name}-{screen}-{theme}": link for name, link in links.items()}, *size, theme)


if __name__ == "__main__":
    main()
