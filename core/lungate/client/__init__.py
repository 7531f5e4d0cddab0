"""Typed clients of the gateway: `Client`, and `AsyncClient` for asyncio."""

from lungate.channels import Tls
from lungate.client.aio import AsyncClient
from lungate.client.blocking import Client, connect
from lungate.client.errors import GatewayError
from lungate.results.film import PictureKind, Request, Result
from lungate.results.study import StudyResult

__all__ = ["AsyncClient", "Client", "GatewayError", "PictureKind", "Request", "Result", "StudyResult", "Tls", "connect"]
