"""Whole files in a folder, on this machine or in any store that fsspec can reach."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import fsspec

from lungate.errors import ReleaseError, without_passwords


class Store:
    """Paths are relative to the folder that `url` names."""

    def __init__(self, url: str) -> None:
        self._url = url
        with self._errors():
            if "://" in url:
                self._files, root = fsspec.url_to_fs(url)
            else:
                self._files, root = fsspec.filesystem("file"), str(Path(url).absolute())
        self._root: str = root.rstrip("/")

    def __str__(self) -> str:
        return without_passwords(self._url).rstrip("/")

    def read(self, path: str) -> bytes | None:
        with self._errors(), suppress(FileNotFoundError, NotADirectoryError):
            return self._files.cat_file(f"{self._root}/{path}")
        return None

    def write(self, path: str, data: bytes, mode: str = "overwrite") -> None:
        file = f"{self._root}/{path}"
        with self._errors(), suppress(FileExistsError):
            if not self._files.async_impl:  # an object store has no folders, and would make a bucket of a typing slip
                self._files.makedirs(file.rpartition("/")[0], exist_ok=True)
            self._files.pipe_file(file, data, mode=mode)

    def create(self, path: str, data: bytes) -> None:
        """Write it unless it is there. Where the store can, that is one step."""
        if self.read(path) is None:
            self.write(path, data, "create")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except PermissionError as error:  # S3 says no more than "Forbidden"
            raise ReleaseError(f"{self} refused access: check the credentials and their rights") from error
        except Exception as error:  # each file system has errors of its own, with no common base
            raise ReleaseError(f"{self}: {without_passwords(str(error)) or type(error).__name__}") from error
