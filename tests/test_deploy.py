"""The shipped Caddyfile, run for real in front of a real server, with TLS from Caddy's own CA."""

import base64
import shutil
import socket
import ssl
import subprocess
from pathlib import Path

import httpx
import pytest
from websockets.sync.client import connect

from tests.programs import Server, environment, wait_for
from tests.synthetic import envelope

CADDYFILE = Path(__file__).parent.parent / "deploy" / "Caddyfile"
# Keeps the trial on loopback, off port 80, and out of the system's trust store.
LOCAL = "admin off\ndefault_bind 127.0.0.1\nskip_install_trust\nauto_https disable_redirects"


@pytest.mark.skipif(not shutil.which("caddy"), reason="needs Caddy")
@pytest.mark.parametrize("reading", ["open", "password"])
def test_caddy_serves_tls_the_websocket_and_the_optional_password(tmp_path, reading):
    with socket.create_server(("127.0.0.1", 0)) as free:
        site = f"localhost:{free.getsockname()[1]}"
    (tmp_path / "Caddyfile").write_text(CADDYFILE.read_text().replace("admin off", LOCAL))
    hashed = ""
    if reading == "password":
        command = ["caddy", "hash-password", "--plaintext", "letmein"]
        hashed = subprocess.run(command, capture_output=True, text=True).stdout.strip()
    with Server(tmp_path / "served") as server:
        variables = environment(
            MACBENCH_DOMAIN=site,
            MACBENCH_UPSTREAM=server.url.removeprefix("http://"),
            MACBENCH_READING=reading,
            MACBENCH_READ_HASH=hashed,
            XDG_DATA_HOME=tmp_path,
            XDG_CONFIG_HOME=tmp_path,
        )
        caddy = subprocess.Popen(["caddy", "run"], cwd=tmp_path, env=variables)
        try:
            wait_for(lambda: caddy.poll() or list(tmp_path.glob("caddy/certificates/*/*/*.json")))
            trust = ssl.create_default_context(
                cafile=tmp_path / "caddy/pki/authorities/local/root.crt"
            )
            transport = httpx.HTTPTransport(verify=trust, retries=5)
            client = httpx.Client(base_url=f"https://{site}", transport=transport)
            uploaded = client.post("/api/v1/reports", content=envelope())
            assert uploaded.json()["url"].startswith(f"https://{site}/report")
            assert client.get("/api/v1/leaderboard").status_code == (401 if hashed else 200)
            login = {"Authorization": "Basic " + base64.b64encode(b"reader:letmein").decode()}
            assert len(client.get("/api/v1/leaderboard", headers=login).json()) == 1
            assert client.get("/metrics", headers=login).status_code == 404
            stream, origin = f"wss://{site}/_stcore/stream", f"https://{site}"
            with connect(
                stream, ssl=trust, origin=origin, additional_headers=login, proxy=None
            ) as ws:
                assert ws.ping().wait(30)
        finally:
            caddy.terminate()
            caddy.wait()
