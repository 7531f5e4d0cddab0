"""Saving the pictures that `lungate screen` was asked for."""

import os
from collections import Counter
from pathlib import Path

from lungate.files import write_new
from lungate.results.film import PictureKind

_LONGEST_NAME = 200  # bytes, which leaves room for a number and the kind


class PictureFolders:
    """A picture shows a patient, so only its owner may read it."""

    def __init__(self, folders: dict[PictureKind, Path]) -> None:
        self.kinds = tuple(folders)
        self._folders = folders
        self._copies: Counter[tuple[str, PictureKind]] = Counter()  # on a disc, thousands of films are called IM0001

    def create(self) -> None:
        for folder in self._folders.values():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def holds(self, path: Path) -> bool:
        """Whether this is a picture from an earlier run into the same folder, and so no film."""
        for kind, folder in self._folders.items():
            if path.name.endswith(f".{kind}.png") and path.parent.resolve() == folder.resolve():
                return True
        return False

    def save(self, file: str, kind: PictureKind, png: bytes) -> Path:
        """Under the film's own name, numbered if that is taken. Nothing is ever overwritten."""
        name = os.fsdecode(os.fsencode(Path(file).name)[:_LONGEST_NAME])
        while True:
            self._copies[name, kind] += 1
            copy = self._copies[name, kind]
            stem = name if copy == 1 else f"{name}-{copy}"
            path = self._folders[kind] / f"{stem}.{kind}.png"
            if write_new(path, png, mode=0o600):
                return path
