"""gRPC channels that carry a full-size film, to the gateway and to Triton."""

from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path

import grpc

from lungate.limits import MAX_MESSAGE

MESSAGE_SIZES = [("grpc.max_send_message_length", MAX_MESSAGE), ("grpc.max_receive_message_length", MAX_MESSAGE)]
_OPTIONS = [
    *MESSAGE_SIZES,
    ("grpc.enable_http_proxy", 0),  # a proxy set for the web must not be handed films
    ("grpc.lb_policy_name", "round_robin"),  # over every replica that the name resolves to
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 1000),
]


@dataclass(frozen=True)
class Tls:
    """PEM files: the authority that signed the server's certificate, and our own certificate and key."""

    authority: Path | None = None  # None trusts the public authorities
    certificate: Path | None = None
    key: Path | None = None


def open_channel(address: str, tls: Tls | None, *, server_name: str = "") -> grpc.Channel:
    if tls is None:
        return grpc.insecure_channel(address, _OPTIONS)
    authority, key, certificate = (
        file.read_bytes() if file else None for file in (tls.authority, tls.key, tls.certificate)
    )
    name = [("grpc.ssl_target_name_override", server_name)] if server_name else []
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(authority, key, certificate), [*_OPTIONS, *name])


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def join_address(host: str, port: int | str) -> str:
    return f"[{host}]:{port}" if ":" in host and "[" not in host else f"{host}:{port}"
