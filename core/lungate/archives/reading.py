"""Getting the bytes of a film that was listed."""

import threading
from collections import OrderedDict
from typing import IO

from lungate.archives import stores, zips
from lungate.archives.entries import Entry, Member

_INNER_ZIPS_KEPT = 16  # films are read in the order that they were listed in, so older ones are not needed again


class Reader:
    """It may be shared between threads."""

    def __init__(self) -> None:
        self._inner_zips: OrderedDict[tuple[str, tuple[Member, ...]], IO[bytes]] = OrderedDict()
        self._lock = threading.Lock()

    def read(self, entry: Entry) -> bytes:
        """Raises `Refusal` if the fault is the file's, and `LungateError` if it is not."""
        entry.check()
        if not entry.members:
            return stores.read(entry.url)
        if len(entry.members) == 1:
            with stores.opened(entry.url) as archive:
                return zips.read_member(archive, entry.members[0])
        with self._lock:
            return zips.read_member(self._inner_zip(entry.url, entry.members[:-1]), entry.members[-1])

    def _inner_zip(self, url: str, members: tuple[Member, ...]) -> IO[bytes]:
        key = url, members
        if key not in self._inner_zips:
            if len(members) == 1:
                with stores.opened(url) as archive:
                    self._inner_zips[key] = zips.unpack(archive, members[0])
            else:
                self._inner_zips[key] = zips.unpack(self._inner_zip(url, members[:-1]), members[-1])
            if len(self._inner_zips) > _INNER_ZIPS_KEPT:
                self._inner_zips.popitem(last=False)[1].close()
        self._inner_zips.move_to_end(key)
        return self._inner_zips[key]

    def close(self) -> None:
        while self._inner_zips:
            self._inner_zips.popitem()[1].close()
