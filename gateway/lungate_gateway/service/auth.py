"""The tokens that callers are known by."""

import hashlib
from pathlib import Path

from lungate.errors import LungateError

_SHORTEST = 16


class Tokens:
    """From a file with a NAME:TOKEN on each line."""

    def __init__(self, file: Path) -> None:
        self._names: dict[bytes, str] = {}  # by digest, so that a look-up's time says nothing of a token
        for number, line in enumerate(file.read_text("utf-8-sig").splitlines(), 1):
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            name, _, token = (part.strip() for part in line.partition(":"))
            if not name or len(token) < _SHORTEST or _digest(token) in self._names:
                rule = f"expected NAME:TOKEN, with a token of its own of at least {_SHORTEST} characters"
                raise LungateError(f"{file}, line {number}: {rule}")
            self._names[_digest(token)] = name
        if not self._names:
            raise LungateError(f"{file} holds no tokens")

    def owner(self, authorization: str) -> str | None:
        """The caller's name, from the value of an `authorization` header."""
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer":
            return None
        return self._names.get(_digest(token.strip()))


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
