"""Finding the Triton servers that a name stands for, as they come and go."""

import socket
from concurrent.futures import Future

from lungate.channels import Tls, join_address, split_address
from lungate.inference.background import in_background
from lungate.inference.triton_server import TritonServer


class ServerName:
    """One HOST:PORT. While look-ups fail or hang, it keeps the servers that it last found."""

    def __init__(self, address: str, tls: Tls | None, load_key: str) -> None:
        self.address = address
        self.servers: dict[str, TritonServer] = {}  # by address; replaced whole, so readers need no lock
        self._tls, self._load_key = tls, load_key
        self._look_up: Future[None] | None = None

    def resolve(self) -> Future[None]:
        """Start a look-up, unless one is under way."""
        if self._look_up is None or self._look_up.done():
            self._look_up = in_background(self._update)
        return self._look_up

    def _update(self) -> None:
        host, port = split_address(self.address)
        try:
            entries = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except OSError, UnicodeError:
            return
        ipv4 = [entry for entry in entries if entry[0] == socket.AF_INET]
        found = {}
        for *_, socket_address in ipv4 or entries:  # one server may have an address of each family
            address = join_address(str(socket_address[0]), port)
            found[address] = self.servers.get(address) or TritonServer(address, host, self._tls, self._load_key)
        self.servers = found
