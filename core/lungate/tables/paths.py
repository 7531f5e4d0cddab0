"""Where a manifest's paths lead on this machine."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from unicodedata import normalize

from lungate.tables.options import TableOptions

_URL = re.compile(r"[A-Za-z][\w+.-]+://")
_WINDOWS = re.compile(r"//[^/]+/[^/]+/|[A-Za-z]:/")  # a share or a drive
_SAMPLE = 20  # paths that are tried, to find how a share is mounted


class Paths:
    """Reads any of `cells`. `folder` is the manifest's own, and may be a URL."""

    def __init__(self, cells: Iterable[str], folder: str, options: TableOptions) -> None:
        self.folder = next((here for written, here in options.roots if not written), folder)
        self._roots = [(slashed(written).rstrip("/") + "/", here) for written, here in options.roots if written]
        self._roots.sort(key=lambda root: -len(root[0]))
        self._found: list[tuple[str, str]] = []  # the roots that were worked out
        shares: dict[str, list[str]] = {}
        for path in map(slashed, cells):
            if os.name != "nt" and (share := _WINDOWS.match(path)) and not self._moved(path):
                shares.setdefault(share[0].casefold(), []).append(path)
        # Two shares cannot both be this folder.
        if len(shares) == 1 and (start := self._start_of(*shares.values())):
            self._found.append((start, self.folder))
            self._roots += self._found

    def read(self, cell: str) -> str:
        """A path or a URL, whether or not anything is there."""
        path = slashed(cell)
        if moved := self._moved(path):
            return _as_stored(moved)
        if _URL.match(path) or _WINDOWS.match(path) or path.startswith("/"):
            return _as_stored(path)
        return _as_stored(_below(self.folder, path))

    def advice(self, cell: str) -> str:
        """For a path that leads to no file."""
        path = slashed(cell)
        if moved := self._moved(path):
            return f"looked for {moved}"
        if share := _WINDOWS.match(path):
            return f"say where that is on this machine, as --root '{share[0].rstrip('/')}=/mnt/films'"
        if path.startswith("/"):
            return "if the films have moved, give --root OLD=NEW"
        return f"looked from {Path(self.folder).resolve()}, which --root changes"

    def account(self) -> list[str]:
        return [f"Paths that start with {start} were found in {Path(here).resolve()}." for start, here in self._found]

    def _moved(self, path: str) -> str | None:
        for start, here in self._roots:
            if path[: len(start)].casefold() == start.casefold():
                return _below(here, path[len(start) :])
        return None

    def _start_of(self, paths: list[str]) -> str | None:
        """The part of another machine's paths that `folder` stands for.

        It is the same for every row, so that no film is taken for its namesake in another folder.
        """
        share = _WINDOWS.match(paths[0])
        assert share
        for end in range(share.end(), len(paths[0])):
            start = paths[0][:end]
            if start.endswith("/") and all(path[:end].casefold() == start.casefold() for path in paths):
                tried = (_as_stored(_below(self.folder, path[end:])) for path in paths[:_SAMPLE])
                if any(map(os.path.isfile, tried)):
                    return start
        return None


def slashed(cell: str) -> str:
    """With forward slashes, and without the quotes of Windows' "Copy as path"."""
    return cell.strip('"').replace("\\", "/")


def _below(folder: str, path: str) -> str:
    return f"{folder.rstrip('/')}/{path}" if _URL.match(folder) else str(Path(folder, path))


def _as_stored(path: str) -> str:
    """macOS spells accents in another way."""
    if path.isascii():
        return path
    return next(filter(os.path.exists, (path, normalize("NFC", path), normalize("NFD", path))), path)
