"""Joining a group with its secret, without the secret ever leaving the machine.

The name and the secret give a key pair, which signs the member's own public key. Reports are
public and travel as files, so the proof is in the report, and is useless to any other key.
"""

import base64

from nacl.exceptions import CryptoError
from nacl.hashlib import scrypt
from nacl.signing import SigningKey, VerifyKey

from macbench_shared.contract.envelope import pre_authentication_encoding, public_key_of
from macbench_shared.contract.report import Membership

# Anyone can test guesses against a published proof, at about twenty a second and core.
MIN_SECRET_LENGTH = 12


def key_of(name: str, secret: str) -> SigningKey:
    salt = f"macbench group {name}".encode()
    return SigningKey(scrypt(secret.encode(), salt, n=2**14, r=8, p=1, dklen=32))


def join(name: str, secret: str, member_key: str) -> Membership:
    key = key_of(name, secret)
    signature = base64.b64encode(key.sign(_claim(name, member_key)).signature).decode()
    return Membership(name=name, public_key=public_key_of(key), signature=signature)


def is_proven(membership: Membership, member_key: str) -> bool:
    try:
        key = VerifyKey(base64.b64decode(membership.public_key))
        key.verify(_claim(membership.name, member_key), base64.b64decode(membership.signature))
    except (CryptoError, ValueError):
        return False
    return True


def _claim(name: str, member_key: str) -> bytes:
    return pre_authentication_encoding("macbench membership", f"{name} {member_key}".encode())
