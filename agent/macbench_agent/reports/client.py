"""Talks to an aggregator, with retries that honour Retry-After."""

import contextlib
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
import stamina

from macbench_shared.analysis.narrative import standing_lines
from macbench_shared.contract.envelope import Signed
from macbench_shared.contract.record import MAX_DETAIL_LENGTH, printable
from macbench_shared.contract.refusals import FINAL
from macbench_shared.errors import UserError

ATTEMPTS = 4
TIMEOUT_SECONDS = 30
# A server that asks for a longer wait is not tried again in this run.
MAX_WAIT_SECONDS = 120
_BUSY = (408, 429, 500, 502, 503, 504)

stamina.instrumentation.set_on_retry_hooks(())


class Refused(UserError):
    """The server will never take this."""


class Undelivered(UserError):
    """It may work later, or once the address or token is right."""


@dataclass(frozen=True)
class Receipt:
    url: str
    new: bool
    held: str | None
    notice: str | None


@dataclass(frozen=True)
class Client:
    server: str
    token: str | None = None

    def upload(self, signed: Signed) -> Receipt:
        response = self._post("/api/v1/reports", signed.envelope)
        answer = _fields(response)
        # A captive portal answers 200 to anything.
        if answer.get("id") != signed.id:
            raise Undelivered(f"{self._name} did not answer as a macbench server. Check the URL.")
        held, notice = (_text(answer[k]) if answer.get(k) else None for k in ("held", "notice"))
        return Receipt(_text(answer.get("url")), response.status_code == 201, held, notice)

    def withdraw(self, report_id: str, request: bytes) -> None:
        self._post(f"/api/v1/reports/{report_id}/withdrawal", request)

    def standing(self, report_id: str) -> list[str]:
        """Where each result stands. The upload has succeeded, so a failure here is not an error."""
        try:
            response = httpx.get(
                f"{self.server}/api/v1/reports/{report_id}/standing", timeout=TIMEOUT_SECONDS
            )
            rows = response.raise_for_status().json()
            standings = [(f"{row['workload']} ({row['device']})", row["standing"]) for row in rows]
            return [_text(line) for line in standing_lines(standings)]
        except (httpx.HTTPError, ValueError, KeyError, TypeError):
            return []

    @property
    def _name(self) -> str:
        return str(httpx.URL(self.server).copy_with(userinfo=b""))

    def _post(self, route: str, body: bytes) -> httpx.Response:
        headers = {"Content-Type": "application/json"}
        if self.token:
            headers["X-Macbench-Token"] = self.token
        try:
            for attempt in stamina.retry_context(
                _pause, attempts=ATTEMPTS, timeout=None, wait_initial=0.3, wait_jitter=0.5
            ):
                with attempt:
                    response = httpx.post(
                        self.server + route, content=body, headers=headers, timeout=TIMEOUT_SECONDS
                    ).raise_for_status()
        except httpx.HTTPStatusError as error:
            status, fields = error.response.status_code, _fields(error.response)
            cause = _text(fields.get("detail", error.response.reason_phrase)).rstrip(".")
            if moved := error.response.headers.get("Location"):
                cause = f"it has moved to {_text(moved)}"
            kind = Refused if fields.get("code") in FINAL else Undelivered
            raise kind(f"{self._name} answered {status}: {cause}.") from error
        except (httpx.HTTPError, UnicodeError) as error:
            raise Undelivered(
                f"Cannot reach {self._name}: {error or type(error).__name__}. "
                "Check the URL and the network."
            ) from error
        return response


def retry_after_seconds(header: str) -> float | None:
    """Retry-After holds either seconds or a date."""
    if header.strip().isdecimal():
        return float(header)
    try:
        return max((parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds(), 0.0)
    except (ValueError, TypeError):
        return None


def _pause(error: BaseException) -> bool | float:
    """For stamina: whether to try again, or how long to wait before it."""
    if not isinstance(error, httpx.HTTPStatusError):
        return isinstance(error, httpx.TransportError)
    if error.response.status_code not in _BUSY:
        return False
    seconds = retry_after_seconds(error.response.headers.get("Retry-After", ""))
    if not seconds:
        return True
    return seconds if seconds <= MAX_WAIT_SECONDS else False


def _fields(response: httpx.Response) -> dict[str, Any]:
    with contextlib.suppress(ValueError):
        if isinstance(fields := response.json(), dict):
            return fields
    return {}


def _text(value: object) -> str:
    return printable(str(value), MAX_DETAIL_LENGTH)
