"""The bridge's secret key. With it the records can tell patients apart, and hold no identifier that can be read."""

import base64
import hmac
import json
import secrets
from collections.abc import Mapping
from pathlib import Path

from cryptography.fernet import Fernet

from lungate.errors import LungateError
from lungate.files import write_atomically

_LEAST_BYTES = 32


class Key:
    def __init__(self, file: Path) -> None:
        try:
            self._secret = file.read_bytes().strip()
        except OSError as error:
            raise LungateError(f"the queue's key {file} cannot be read: {error.strerror}") from error
        if len(self._secret) < _LEAST_BYTES:
            raise LungateError(f"the key in {file} is too short: it needs {_LEAST_BYTES} characters or more")
        self.fingerprint = self._digest("fingerprint").hex()
        self._cipher = Fernet(base64.urlsafe_b64encode(self._digest("cipher")))

    @staticmethod
    def create(file: Path) -> None:
        write_atomically(file, secrets.token_hex(_LEAST_BYTES).encode(), mode=0o600)

    def accession(self, number: str) -> str | None:
        return self._hash_of("accession", number)

    def patient_id(self, patient_id: str) -> str | None:
        return self._hash_of("patient_id", patient_id)

    def hash(self, *values: str) -> str:
        return self._digest(*values)[:16].hex()

    def encrypt(self, values: Mapping[str, str]) -> bytes:
        return self._cipher.encrypt(json.dumps(values).encode())

    def decrypt(self, token: bytes) -> dict[str, str]:
        return json.loads(self._cipher.decrypt(token))

    def _hash_of(self, kind: str, identifier: str) -> str | None:
        """An empty identifier has no hash, so that it matches no other."""
        return self.hash(kind, identifier.strip()) if identifier.strip() else None

    def _digest(self, *values: str) -> bytes:
        return hmac.digest(self._secret, json.dumps(values).encode(), "sha256")
