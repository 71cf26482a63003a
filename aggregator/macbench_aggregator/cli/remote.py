"""How a command reaches the aggregator: the running server, or one started just for it."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from macbench_shared.errors import UserError

if TYPE_CHECKING:
    import httpx


class Remote:
    def __init__(self, client: "httpx.Client") -> None:
        self._client = client

    def get(self, route: str, **parameters: Any) -> "httpx.Response":
        return self._send("GET", route, parameters)

    def post(self, route: str, body: object = None, **parameters: Any) -> Any:
        content = {"content": body} if isinstance(body, bytes) else {"json": body}
        return self._send("POST", route, parameters, **content).json()

    def write_folder(self, route: str, folder: Path) -> Any:
        """The server writes it, and may have a /tmp of its own that vanishes when it stops."""
        answer = self.post(route, folder=str(folder.absolute()))
        if not (folder.is_dir() and any(folder.iterdir())):
            raise UserError(
                f"The server's {folder} is not the one seen here, and may vanish when it stops. "
                "Name a folder under its MACBENCH_HOME."
            )
        return answer

    def download(self, route: str, **parameters: Any) -> Iterator[bytes]:
        with contextlib.closing(self._send("GET", route, parameters, stream=True)) as response:
            yield from response.iter_bytes()

    def _send(
        self, method: str, route: str, parameters: dict[str, Any], stream: bool = False, **body: Any
    ) -> "httpx.Response":
        given = {name: value for name, value in parameters.items() if value is not None}
        request = self._client.build_request(method, f"/api/v1/{route}", params=given, **body)
        response = self._client.send(request, stream=stream)
        if response.is_error:
            response.read()
            is_json = "json" in response.headers.get("Content-Type", "")
            raise UserError(response.json()["detail"] if is_json else response.text)
        return response


@contextlib.contextmanager
def connect() -> Iterator[Remote]:
    import httpx

    from macbench_aggregator.owner import ownership, server_file

    with ownership() as address, contextlib.ExitStack() as stack:
        if not address:
            from macbench_aggregator import serving

            address = stack.enter_context(serving.briefly())
        secret = server_file("operator.secret").read_text(encoding="utf-8").strip()
        headers = {"Authorization": f"Bearer {secret}"}
        # trust_env would send the secret to whatever HTTP_PROXY names.
        client = httpx.Client(base_url=address, headers=headers, timeout=None, trust_env=False)
        remote = Remote(stack.enter_context(client))
        try:
            # A full disk must not stop a backup or an export.
            with contextlib.suppress(UserError):
                remote.post("operator/inbox")
            yield remote
        except httpx.TransportError as error:
            raise UserError(f"The server at {address} went away ({error}). Try again.") from error
