"""From a path in a table to the film there, which may lie in a zip or in a store."""

import re
from dataclasses import replace
from pathlib import Path

from lungate.archives import stores
from lungate.archives.entries import Entry
from lungate.archives.listing import Listing
from lungate_training.data.row import Row

_ZIP = re.compile(r".*?\.zip(?=/)", re.IGNORECASE)


class Locator:
    """It lists each zip once."""

    def __init__(self) -> None:
        self._zips: dict[str, dict[str, Entry]] = {}

    def locate(self, row: Row, path: str) -> Row | None:
        """The row with its film, or None if nothing is there. A zip counts as a folder, as in a table of results."""
        if not stores.is_url(path) and stores.is_file(path):
            return replace(row, path=Path(path))
        path = stores.absolute(path)
        entry = None
        if (archive := _ZIP.match(path)) and stores.is_file(archive[0]):
            if archive[0] not in self._zips:
                self._zips[archive[0]] = {each.file: each for each in Listing().entries(archive[0])}
            entry = self._zips[archive[0]].get(stores.public_name(path))
        elif stores.is_file(path):
            entry = stores.file_entry(path)
        return replace(row, path=Path(entry.file), listed=entry) if entry else None
