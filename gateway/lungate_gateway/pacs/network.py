"""The limits on an association, in either direction."""

from pynetdicom import AE

# pynetdicom leaves sockets blocking, so a peer that stops in the middle of a message would hold a thread for ever.
SOCKET_TIMEOUT_SECONDS = 60


def application_entity(title: str) -> AE:
    entity = AE(title)
    entity.connection_timeout = 10
    entity.acse_timeout = 30
    entity.dimse_timeout = 60
    entity.network_timeout = 120
    entity.maximum_pdu_size = 2**20
    return entity
