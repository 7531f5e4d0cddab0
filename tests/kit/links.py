"""A network link on loopback that can be slow, or go silent."""

import socket
import threading
import time
from contextlib import suppress


class Link:
    """Passes TCP connections on to a port. All of them together send at most `rate` bytes a second to it."""

    def __init__(self, port, rate=None):
        self._port, self._rate = port, rate
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets, self._wire, self._open = [], threading.Lock(), threading.Event()
        self._freeze_on = None
        self.port = self._listener.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self._open.set()
        threading.Thread(target=self._accept, daemon=True).start()

    @property
    def frozen(self):
        return not self._open.is_set()

    def freeze(self, on=None):
        """Hold all traffic and close nothing, as a frozen peer does: now, or when the bytes `on` are next sent."""
        self._freeze_on = on
        if on is None:
            self._open.clear()

    def thaw(self):
        self._freeze_on = None
        self._open.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.create_connection(("127.0.0.1", self._port))
                self._sockets += [near, far]
                for ends in ((near, far, self._rate), (far, near, None)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, target, rate):
        with suppress(OSError):
            while data := source.recv(16384):
                if self._freeze_on and self._freeze_on in data:
                    self._open.clear()
                self._open.wait()
                if rate:
                    with self._wire:
                        time.sleep(len(data) / rate)
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for each in (self._listener, *self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
        self.thaw()
