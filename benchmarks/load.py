"""Synthetic load for a server on loopback: full-size uploads, and visitors changing filters."""

import asyncio
import itertools
import json
import random
import time
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.asyncio.client import connect

from macbench_aggregator.views.filters import MEASURES
from macbench_shared.contract.envelope import public_key_of, seal
from tests import synthetic

_serial = itertools.count(random.randrange(10**8))
_stock: list[bytes] = []


def _template(machine: dict, gflops: float) -> bytes:
    """Nine workloads on GPU and CPU, with a marker in each trial that keeps its timings unique."""
    options = {"samples": 20, "warmup": 8, "jitter": 0.02, "watts": 60.0, "on_mains": True}
    results = synthetic.suite(gflops, **options) + synthetic.suite(300, "cpu", **options)
    for result in results:
        trial = result["trials"][0]
        for sample in trial["samples"] + trial["warmup"]:
            sample[1] = round(sample[1], 6)
        trial["samples"][0][1] = f"<{trial['samples'][0][1]:.3f}#>"
    text = json.dumps(
        synthetic.payload("", results, machine, public_key="KEY"), separators=(",", ":")
    )
    return text.replace('"<', "").replace('>"', "").encode()


TEMPLATES = [
    _template(synthetic.workstation(card, size), speed)
    for card, (size, speed) in synthetic.CARDS.items()
]


def report() -> bytes:
    """From a new key each time, which is the server's most expensive case."""
    return _stock.pop() if _stock else _sign_new()


def sign_ahead(count: int) -> None:
    """Signing is the contributors' work, and would take its share of the server's two cores."""
    _stock.extend(_sign_new() for _ in range(count - len(_stock)))


def _sign_new() -> bytes:
    number = next(_serial)
    key = synthetic.key(number)
    text = TEMPLATES[number % len(TEMPLATES)].replace(b"KEY", public_key_of(key).encode())
    return seal(text.replace(b"#", b"%09d" % number), key)


@dataclass
class Tally:
    seconds: list[float] = field(default_factory=list)
    acknowledged: list[str] = field(default_factory=list)
    refused: int = 0

    def p99(self) -> float:
        return sorted(self.seconds)[int(0.99 * len(self.seconds))]


async def upload(url: str, until: float, tally: Tally, pause: float = 0) -> None:
    """One connection, a request at a time. An HTTP library would take the server's processor."""
    address = urlsplit(url)
    assert address.hostname == "127.0.0.1"
    try:
        reader, writer = await asyncio.open_connection(address.hostname, address.port)
        while time.monotonic() < until:
            body, started = report(), time.monotonic()
            head = b"POST /api/v1/reports HTTP/1.1\r\nHost: local\r\nContent-Length: %d\r\n\r\n"
            writer.write(head % len(body) + body)
            answer = await reader.readuntil(b"\r\n\r\n")
            content = await reader.readexactly(int(answer.split(b"content-length: ")[1].split()[0]))
            if answer[9:12] == b"201":
                tally.seconds.append(time.monotonic() - started)
                tally.acknowledged.append(json.loads(content)["id"])
            else:
                tally.refused += 1
            if pause:
                await asyncio.sleep(pause)
        writer.close()
    except (OSError, asyncio.IncompleteReadError):
        return


async def browse(url: str, until: float, seconds: list[float], pause: float = 0) -> None:
    """A visitor who changes the workload again and again, and loads the page anew now and then."""
    while time.monotonic() < until:
        async with connect(
            url.replace("http", "ws") + "/_stcore/stream", proxy=None, max_size=None
        ) as page:
            box = None
            for workload in random.sample(MEASURES, len(MEASURES)):
                message, started = BackMsg(), time.monotonic()
                message.rerun_script.SetInParent()
                if box:
                    message.rerun_script.widget_states.widgets.add(id=box, string_value=workload)
                await page.send(message.SerializeToString())
                while not (answer := ForwardMsg.FromString(await page.recv())).HasField(
                    "script_finished"
                ):
                    element = answer.delta.new_element
                    assert not element.HasField("exception")
                    if element.selectbox.label == "Workload":
                        box = element.selectbox.id
                seconds.append(time.monotonic() - started)
                await asyncio.sleep(pause)
