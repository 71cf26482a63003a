"""Hostile bodies, fuzzing and schemathesis, against a server of its own on loopback."""

import base64
import json
import random
import shutil
import subprocess
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import target
from macbench_shared.contract.envelope import seal
from tests import synthetic
from tests.mutation import mutated
from tests.programs import Server

FUZZ_ROUNDS = 3000


def bodies() -> dict[str, bytes]:
    text, key = json.dumps(synthetic.payload()), synthetic.key("a")
    neutral = b"\x01" + bytes(31)
    weak = json.loads(synthetic.envelope(public_key=base64.b64encode(neutral).decode()))
    weak["signatures"][0]["sig"] = base64.b64encode(neutral + bytes(32)).decode()
    return {
        "a 100 MB body": bytes(100 * 10**6),
        "50,000 levels in the envelope": b"[" * 50_000 + b"]" * 50_000,
        "50,000 levels in the payload": seal(b"[" * 50_000 + b"]" * 50_000, key),
        "NaN": seal(text.replace("1000000.0", "NaN").encode(), key),
        "duplicate keys": seal(text.replace('"system"', '"system": 1, "system"').encode(), key),
        "a degenerate key": json.dumps(weak).encode(),
        "a million signatures": json.dumps(weak | {"signatures": [0] * 10**6}).encode(),
        "a million results": synthetic.envelope(results=[0] * 10**6),
        "300,000 unknown fields": synthetic.envelope(system=dict.fromkeys(range(300_000), 0)),
    }


def fuzz(server: Server) -> None:
    chance, statuses = random.Random(0), Counter()
    for number in range(FUZZ_ROUNDS):
        results = [synthetic.result(), synthetic.result(device="cpu", watts=5.0)]
        fields = synthetic.payload(number, results)
        good = synthetic.signed(fields, number)
        cut = chance.randrange(len(good))
        for body in (
            synthetic.signed(mutated(fields, chance), number),
            json.dumps(mutated(json.loads(good), chance)).encode(),
            good[:cut] + chance.randbytes(chance.randrange(4)) + good[cut + chance.randrange(4) :],
        ):
            answer = server.upload(body)
            statuses[answer.status_code] += 1
            if answer.status_code == 201 and number % 10 == 0:
                route = f"/api/v1/reports/{answer.json()['id']}/standing"
                statuses[server.http.get(route).status_code] += 1
    for route in ("leaderboard?framework=all", "generations?workload=cifar10-cnn", "results"):
        statuses[server.http.get(f"/api/v1/{route}").status_code] += 1
    target(f"fuzzing got {dict(statuses)}", max(statuses) < 500)


def main() -> None:
    with TemporaryDirectory() as home, Server(home, "--no-rate-limit") as server:
        for name, body in bodies().items():
            started = time.perf_counter()
            status = server.upload(body).status_code
            seconds = time.perf_counter() - started
            target(
                f"{name}: {status} in {1000 * seconds:.0f} ms", 400 <= status < 500 and seconds < 1
            )
        server.upload_all(synthetic.crowd(20))
        uv = shutil.which("uv") or Path(".tools/bin/uv").absolute()
        command = [uv, "tool", "run", "schemathesis", "run", f"{server.url}/openapi.json"]
        options = ["--checks", "not_a_server_error", "--seed", "0", "--max-examples", "50"]
        ended = subprocess.run([*command, *options], cwd=home)
        target("schemathesis finds no server error", ended.returncode == 0)
        fuzz(server)


if __name__ == "__main__":
    main()
