"""Sending HL7 messages over MLLP, each until its receiver has acknowledged it."""

import asyncio
import ssl
from collections.abc import Mapping

import hl7
from hl7.exceptions import HL7Exception
from hl7.mllp import InvalidBlockError, open_hl7_connection

from lungate_gateway.pacs.destinations import Destination, Kind
from lungate_gateway.pacs.network import SOCKET_TIMEOUT_SECONDS
from lungate_gateway.pacs.queue.outbox import Failure

_ACCEPTED, _NOT_ACCEPTED = {"AA", "CA"}, {"AE", "AR", "CE", "CR"}


class MllpSender:
    def __init__(self, destination: Destination, tls: ssl.SSLContext | None) -> None:
        self.destination, self._tls = destination, tls

    def send(self, files: Mapping[Kind, bytes]) -> dict[Kind, Failure]:
        """Returns why each message was not accepted."""
        return {kind: Failure(cause) for kind, message in files.items() if (cause := self._try(message))}

    def _try(self, message: bytes) -> str:
        """Gives the cause of a failure. It never quotes the receiver, whose words may name the patient."""
        try:
            answer = asyncio.run(asyncio.wait_for(self._exchange(message), SOCKET_TIMEOUT_SECONDS))
            code, answered_id = answer["MSA.F1"], answer["MSA.F2"]
        except TimeoutError, EOFError:
            return "no acknowledgement"
        except ssl.SSLError:
            return "the TLS handshake failed"
        except OSError:
            return "it is down, or broke off the connection"
        except HL7Exception, InvalidBlockError, LookupError, ValueError, AssertionError:
            return "its answer is no HL7 acknowledgement"
        if code in _NOT_ACCEPTED:
            return f"acknowledgement code {code}"
        if code in _ACCEPTED and answered_id == hl7.parse(message)["MSH.F10"]:
            return ""
        return "its answer does not acknowledge this message"

    async def _exchange(self, message: bytes) -> hl7.Message:
        # Only the codes in the answer are read, and Latin-1 lets any other bytes pass.
        host, port = self.destination.host, self.destination.port
        reader, writer = await open_hl7_connection(host, port, encoding="latin-1", ssl=self._tls)
        try:
            writer.writeblock(message)
            await writer.drain()
            return await reader.readmessage()
        finally:
            writer.close()
