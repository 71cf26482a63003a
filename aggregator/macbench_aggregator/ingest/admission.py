"""Who may upload, and how often. Addresses live only here, in memory and as salted digests."""

import hashlib
import ipaddress
import math
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from cachetools import TTLCache
from limits import RateLimitItem, parse
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter

from macbench_shared.errors import UserError

# A quick run takes half a minute at best, and an outbox may hold a few months of nights.
KEY_RATE = parse("200/hour")
# A lab of 200 machines behind one address, each with a backlog.
ADDRESS_RATE = parse("2000/hour")
NEW_KEY_RATE = parse("500/day")
# A household. Beyond it, new keys' reports are stored but wait for the operator.
NEW_KEY_ALLOWANCE = parse("5/day")
# New keys from one address share a vote, for as long as the address is remembered.
REMEMBERED_ADDRESSES, REMEMBERED_SECONDS = 100_000, 30 * 24 * 3600


class Refusal(UserError):
    def __init__(
        self, status: int, message: str, retry_after: int | None = None, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.retry_after, self.code = status, retry_after, code


@dataclass(frozen=True)
class Origin:
    """What the server that made a snapshot had settled about a report. It is not judged again."""

    received_at: datetime | None = None
    sender: int | None = None
    # The places of the results that it held.
    held: tuple[int, ...] = ()
    # The key that owned the group which the report names.
    group_key: str | None = None


@dataclass(frozen=True)
class Sender:
    address: str = ""
    has_token: bool = False
    # The operator's own imports, and this machine's inbox.
    unlimited: bool = False
    origin: Origin | None = None


class Admission:
    def __init__(self, tokens: Sequence[str], private: bool, rate_limit: bool) -> None:
        self._tokens, self._private, self._rate_limit = tokens, private, rate_limit
        self._limiter = FixedWindowRateLimiter(MemoryStorage())
        self._salt = secrets.token_bytes(16)
        self._voices: TTLCache[str, int] = TTLCache(REMEMBERED_ADDRESSES, REMEMBERED_SECONDS)

    def admit(self, address: str, token: str | None) -> Sender:
        """Before the body is read."""
        known = any(same_secret(token, each) for each in self._tokens)
        sender = Sender(self._disguise(address), known, unlimited=not self._rate_limit)
        if not (sender.unlimited or known):
            self._spend(ADDRESS_RATE, "requests from this address", sender.address)
        if self._private and not known:
            cause = "The upload token is wrong" if token else "This server is private"
            raise Refusal(401, f"{cause}. Ask its operator for the token, and give it as --token.")
        return sender

    def must_wait(self, sender: Sender, public_key: str, is_new_key: bool, seen: bool) -> bool:
        """Only for new reports, so that replaying a key's old ones costs it nothing.

        A key is new until a report of its own is accepted, and seen once one is stored.
        """
        if sender.unlimited:
            return False
        self._spend(KEY_RATE, "reports from this key", public_key)
        if not is_new_key or sender.has_token:
            return False
        if not seen:
            self._spend(NEW_KEY_RATE, "new keys from this address", sender.address)
        return not self._limiter.hit(NEW_KEY_ALLOWANCE, "allowance", sender.address)

    def voice(self, sender: Sender, own: int) -> int:
        """The number under which a new key from this address votes: that of the first one seen."""
        if sender.origin and sender.origin.sender:
            return sender.origin.sender
        if sender.unlimited or sender.has_token:
            return own
        # Set again, so that an address is forgotten only when it has gone quiet.
        voice = self._voices[sender.address] = self._voices.get(sender.address, own)
        return voice

    def _spend(self, rate: RateLimitItem, what: str, who: str) -> None:
        if not self._limiter.hit(rate, what, who):
            wait = self._limiter.get_window_stats(rate, what, who).reset_time - time.time()
            message = f"Too many {what} (the limit is {rate}). Try again later."
            raise Refusal(429, message, max(1, math.ceil(wait)))

    def _disguise(self, address: str) -> str:
        try:
            parsed = ipaddress.ip_address(address)
        except ValueError:
            return "unknown"
        if isinstance(parsed, ipaddress.IPv6Address):
            parsed = parsed.ipv4_mapped or parsed
        # One IPv6 subscriber has a whole /64.
        return hashlib.blake2s(parsed.packed[:8], key=self._salt).hexdigest()


def same_secret(given: str | None, expected: str) -> bool:
    return given is not None and secrets.compare_digest(given.encode(), expected.encode())
