"""Runs the real commands, and a real server on loopback."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

BIN = Path(sys.executable).parent
PLANTED = Path(__file__).parent / "planted"


def environment(home=None, **variables):
    chosen = {"MACBENCH_HOME": str(home)} if home else {}
    return os.environ | chosen | {name: str(value) for name, value in variables.items()}


def hasty(**variables):
    """The variables under which a real worker samples only briefly."""
    return {"PYTHONPATH": str(PLANTED), "PLANTED_HASTE": "1"} | variables


def call(program, *arguments, code=0, home=None, prefix=(), **variables):
    command = [*prefix, str(BIN / program), *map(str, arguments)]
    ended = subprocess.run(
        command, env=environment(home, **variables), capture_output=True, text=True, timeout=900
    )
    assert "Traceback" not in ended.stderr, ended.stderr
    assert ended.returncode == code, ended.stdout + ended.stderr
    return ended


def agent(*arguments, **options):
    return call("macbench-agent", *arguments, **options)


def operate(*arguments, **options):
    return call("macbench-server", *arguments, **options)


def printed(ended):
    return json.loads(ended.stdout)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


class Client:
    """What tests ask of a server, through its `http`."""

    def upload(self, envelope, **headers):
        return self.http.post("/api/v1/reports", content=envelope, headers=headers)

    def upload_all(self, envelopes):
        with ThreadPoolExecutor(32) as pool:
            return [answer.raise_for_status().json() for answer in pool.map(self.upload, envelopes)]

    def get(self, route, **parameters):
        return self.http.get(f"/api/v1/{route}", params=parameters).raise_for_status().json()


class Server(Client):
    def __init__(self, home, *arguments, port=0, log=None):
        self.home = Path(home)
        self.home.mkdir(parents=True, exist_ok=True)
        self.log = log or self.home / "server.log"
        with self.log.open("a") as file:
            self.process = subprocess.Popen(
                [BIN / "macbench-server", "serve", "--port", str(port), *arguments],
                env=environment(home),
                stdout=subprocess.PIPE,
                stderr=file,
                text=True,
            )
        announced = self.process.stdout.readline()
        assert announced.startswith("Serving "), self.log.read_text()
        self.url = announced.split()[1]
        self.http = httpx.Client(base_url=self.url, timeout=120, trust_env=False)
        # A large store may still be rebuilding.
        assert self.http.get("/healthz").status_code in (200, 503)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.terminate()
        self.process.communicate(timeout=120)

    def operate(self, *arguments, **options):
        return operate(*arguments, home=self.home, **options)
