"""The Storage SCP: connections, associations and their limits. `Intake` decides what becomes of each object."""

import socket
import ssl
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from pydicom import uid
from pynetdicom import AE, ALL_TRANSFER_SYNTAXES, AllStoragePresentationContexts, evt
from pynetdicom.association import Association
from pynetdicom.events import Event
from pynetdicom.transport import ThreadedAssociationServer

from lungate.errors import LungateError
from lungate.imaging.pixel_data import SYNTAXES
from lungate.limits import MAX_BYTES
from lungate_gateway.pacs.config import BridgeSettings
from lungate_gateway.pacs.drops import DropLog, Origin, Rejection
from lungate_gateway.pacs.intake import FILM_CLASSES, Intake
from lungate_gateway.pacs.metrics import Metrics
from lungate_gateway.pacs.network import SOCKET_TIMEOUT_SECONDS, application_entity

_MAX_ASSOCIATIONS = 10
_HEADER_BYTES = 2**20  # as much as is kept of an object that is no film
_VERIFICATION = "1.2.840.10008.1.1"
# Codes of the upper layer protocol, from PS3.8 sections 9.3.3 and 9.3.4.
_CALLED_TITLE_NOT_RECOGNISED = 7
_SYNTAXES_NOT_SUPPORTED = 4
_LOCAL_LIMIT_EXCEEDED = {"result": 2, "source": 3, "diagnostic": 2}


class Receiver:
    def __init__(self, settings: BridgeSettings, intake: Intake, drops: DropLog, metrics: Metrics) -> None:
        self._intake = intake
        self._drops = drops
        self._metrics = metrics
        self._admitting = threading.Lock()
        self._admitted: list[Association] = []
        handlers: list[Any] = [
            (evt.EVT_CONN_OPEN, _limit_pdu_size),
            (evt.EVT_REQUESTED, self._on_requested),
            (evt.EVT_REJECTED, self._on_rejected),
            (evt.EVT_ACCEPTED, self._on_accepted),
            (evt.EVT_PDU_RECV, _limit_object_size),
            (evt.EVT_C_STORE, self._on_store),
            (evt.EVT_CONN_CLOSE, self._on_closed),
        ]
        tls, address = settings.listening_tls(), (settings.host, settings.port)
        entity = _entity(settings)
        # pynetdicom deep-copies a server's contexts for each connection, which takes longer than screening a film.
        # So the server has one, and `_on_requested` gives an association the rest, which it only reads.
        self._contexts = entity.supported_contexts
        try:
            self._server = entity.make_server(
                address,
                contexts=self._contexts[:1],
                evt_handlers=handlers,
                server_class=_Server,
                prepare=partial(self._prepare, tls),
            )
        except OSError as error:
            raise LungateError(f"cannot listen on {settings.host} port {settings.port}: {error.strerror}") from error
        self.port = int(self._server.server_address[1])

    def serve(self) -> None:
        self._server.serve_forever(poll_interval=0.2)

    def _prepare(self, tls: ssl.SSLContext | None, connection: socket.socket, host: str) -> socket.socket | None:
        """Wait for the peer to speak, and shake hands. None if there is nothing to serve."""
        connection.settimeout(SOCKET_TIMEOUT_SECONDS)
        try:
            if not connection.recv(1, socket.MSG_PEEK):
                return None  # a load balancer's probe, which asked for nothing
        except OSError:
            return None
        if tls is None:
            return connection
        try:
            return tls.wrap_socket(connection, server_side=True)
        except OSError:
            self._record(Rejection.TLS_FAILED, Origin(address=host))
            return None

    def _on_requested(self, event: Event) -> None:
        """pynetdicom's own limit counts every connection, so peers that never ask could use it up."""
        with self._admitting:
            self._admitted = [association for association in self._admitted if association.is_alive()]
            if len(self._admitted) < _MAX_ASSOCIATIONS:
                self._admitted.append(event.assoc)
                event.assoc.acceptor.supported_contexts = self._contexts
                return
        self._record(Rejection.TOO_MANY_ASSOCIATIONS, _origin(event.assoc))
        event.assoc.acse.send_reject(**_LOCAL_LIMIT_EXCEEDED)
        event.assoc.kill()  # which waits until the rejection is sent

    def _on_rejected(self, event: Event) -> None:
        answer: Any = event.assoc.acceptor.primitive
        if answer.diagnostic == _CALLED_TITLE_NOT_RECOGNISED:
            self._record(Rejection.WRONG_CALLED_TITLE, _origin(event.assoc))
        else:
            self._record(Rejection.UNKNOWN_CALLER, _origin(event.assoc))

    def _on_accepted(self, event: Event) -> None:
        """Senders propose many contexts on the off chance. A refusal matters if it shuts out a film, or everything."""
        accepted = {context.abstract_syntax for context in event.assoc.accepted_contexts}
        for context in event.assoc.rejected_contexts:
            sop_class = context.abstract_syntax
            if not accepted or sop_class in FILM_CLASSES - accepted:
                origin = replace(_origin(event.assoc), sop_class_uid=str(sop_class))
                if context.result == _SYNTAXES_NOT_SUPPORTED:
                    self._record(Rejection.UNSUPPORTED_SYNTAX, origin)
                else:
                    self._record(Rejection.UNSUPPORTED_SOP_CLASS, origin)
                return

    def _on_store(self, event: Event) -> int:
        request: Any = event.request
        file = event.encoded_dataset()
        request.DataSet.truncate(0)  # one copy is enough while it waits for its turn
        return self._intake.store(file, _origin(event.assoc, request))

    def _on_closed(self, event: Event) -> None:
        if event.assoc.requestor.primitive is None:
            self._record(Rejection.NOT_DICOM, _origin(event.assoc))
        elif unfinished := event.assoc.dimse.message:
            event.assoc.dimse.message = None  # free it now: the association is in a reference cycle
            self._record(Rejection.INTERRUPTED, _origin(event.assoc, unfinished.command_set))

    def _record(self, reason: Rejection, origin: Origin) -> None:
        self._drops.record(reason, origin)
        self._metrics.rejected.labels(reason).inc()


class _Server(ThreadedAssociationServer):
    """Prepares each connection in its own thread. In pynetdicom's accept loop, one silent TLS peer would stop all."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(
        self, *args: Any, prepare: Callable[[socket.socket, str], socket.socket | None], **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self._prepare = prepare

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        if connection := self._prepare(request, client_address[0]):
            super().process_request_thread(connection, client_address)
        else:
            request.close()


def _entity(settings: BridgeSettings) -> AE:
    entity = application_entity(settings.ae_title)
    entity.require_calling_aet = list(settings.callers)
    entity.require_called_aet = True
    entity.maximum_associations = sys.maxsize  # `_on_requested` keeps the limit
    entity.add_supported_context(_VERIFICATION)
    # Every class is taken, or a PACS would offer it for ever. Uncompressed comes first, to lose nothing.
    readable = list(dict.fromkeys([uid.ExplicitVRLittleEndian, *SYNTAXES]))
    any_syntax = list(dict.fromkeys([*ALL_TRANSFER_SYNTAXES, *readable]))
    for context in AllStoragePresentationContexts:
        sop_class = str(context.abstract_syntax)
        entity.add_supported_context(sop_class, readable if sop_class in FILM_CLASSES else any_syntax)
    return entity


def _origin(association: Association, command: object = None) -> Origin:
    request = association.requestor.primitive
    return Origin(
        caller=request.calling_ae_title if request else "",
        address=association.requestor.address,
        sop_class_uid=str(getattr(command, "AffectedSOPClassUID", "")),
        instance_uid=str(getattr(command, "AffectedSOPInstanceUID", "")),
    )


def _limit_object_size(event: Event) -> None:
    """pynetdicom gathers an object in memory, at any size. Keep only enough to see what it is, and if it is too big."""
    message = event.assoc.dimse.message
    if message is None or message.data_set is None:
        return
    is_film = message.command_set.get("AffectedSOPClassUID") in FILM_CLASSES
    limit = MAX_BYTES + 1 if is_film else _HEADER_BYTES
    if message.data_set.tell() > limit:
        message.data_set.seek(limit)
        message.data_set.truncate()


def _limit_pdu_size(event: Event) -> None:
    """pynetdicom also reads a PDU of whatever length it claims, though a maximum was agreed."""
    connection: Any = event.assoc.dul.socket
    receive = connection.recv

    def receive_within_limit(size: int) -> bytearray:
        if size > MAX_BYTES:
            raise ConnectionAbortedError
        return receive(size)

    connection.recv = receive_within_limit
