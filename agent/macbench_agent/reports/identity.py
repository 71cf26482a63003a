"""This machine's signing key, kept apart from those of others that share or cloned its home."""

import base64
import functools
import hashlib
import os
import platform
import re
import sys
from pathlib import Path

from filelock import FileLock
from nacl.signing import SigningKey

from macbench_agent.machine import linux, windows
from macbench_agent.machine.shell import output_of, text_of
from macbench_shared import paths
from macbench_shared.errors import UserError


def local_name() -> str:
    """Names this machine's files under the home. It is never put in a report."""
    identity = os.environ.get("MACBENCH_MACHINE_ID") or _hardware_identity()
    return hashlib.sha256(identity.encode()).hexdigest()[:16]


def key_file() -> Path:
    return paths.folder("keys") / f"{local_name()}.key"


def signing_key() -> SigningKey:
    """Made on first use. A damaged one is never replaced unasked: it is the machine's identity."""
    path = key_file()
    with FileLock(paths.folder("state") / "keys.lock"):
        if not path.exists():
            paths.write_whole(path, base64.b64encode(bytes(SigningKey.generate())), private=True)
    if os.name == "posix" and path.stat().st_mode & 0o077:
        path.chmod(0o600)
    try:
        return SigningKey(base64.b64decode(path.read_bytes().strip(), validate=True))
    except ValueError as error:
        raise UserError(
            f"The signing key {path} is damaged. Restore it from a backup, or delete it to have "
            "a new one made; this then counts as a new machine."
        ) from error


def linux_identity(root: Path) -> str:
    """A disk image carries its machine id along, but not the address of a built-in network port."""
    ports = [
        text_of(port / "address")
        for port in (root / "sys/class/net").glob("*")
        if text_of(port / "addr_assign_type") == "0"
        and (port / "device").exists()
        and "usb" not in str((port / "device").resolve())
    ]
    # WSL2 makes up a new address at every start.
    if "microsoft" in text_of(root / "proc/sys/kernel/osrelease").lower():
        ports = []
    return text_of(root / "etc/machine-id") + min(ports, default=platform.node())


@functools.cache
def _hardware_identity() -> str:
    if sys.platform == "darwin":
        registry = output_of("/usr/sbin/ioreg", "-rd1", "-c", "IOPlatformExpertDevice")
        uuid = re.search(r'"IOPlatformUUID" = "(.+)"', registry)
        return uuid[1] if uuid else platform.node()
    if sys.platform == "win32":
        return windows.registry(r"SOFTWARE\Microsoft\Cryptography", "MachineGuid") + platform.node()
    return linux_identity(linux.ROOT)
