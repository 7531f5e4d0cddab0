"""gRPC channels that carry a full-size film, to the gateway and to Triton."""

from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path

import grpc

from lungate.limits import MAX_MESSAGE

MESSAGE_SIZES = [("grpc.max_send_message_length", MAX_MESSAGE), ("grpc.max_receive_message_length", MAX_MESSAGE)]
# A peer that has frozen or lost its network closes nothing. So a call pings it after a silence, and then gives up.
KEEPALIVE_SECONDS = 20
_OPTIONS = [
    *MESSAGE_SIZES,
    ("grpc.enable_http_proxy", 0),  # a proxy set for the web must not be handed films
    ("grpc.lb_policy_name", "round_robin"),  # over every replica that the name resolves to
    ("grpc.use_local_subchannel_pool", 1),  # a connection of its own, since the gateway shares itself by connection
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 1000),
]


@dataclass(frozen=True)
class Tls:
    """PEM files: the authority that signed the server's certificate, and our own certificate and key."""

    authority: Path | None = None  # None trusts the public authorities
    certificate: Path | None = None
    key: Path | None = None


def keepalive(interval_seconds: float) -> list[tuple[str, int]]:
    """Options for either end of a connection."""
    timeout_ms = int(1000 * KEEPALIVE_SECONDS)
    return [
        ("grpc.keepalive_time_ms", int(1000 * interval_seconds)),
        ("grpc.keepalive_timeout_ms", timeout_ms),
        ("grpc.http2.ping_timeout_ms", timeout_ms),
        ("grpc.http2.max_pings_without_data", 0),  # or the pings stop after two
    ]


def open_channel(address: str, tls: Tls | None, *, server_name: str = "") -> grpc.Channel:
    options = [*_OPTIONS, *keepalive(KEEPALIVE_SECONDS)]
    if tls is None:
        return grpc.insecure_channel(address, options)
    authority, key, certificate = (
        file.read_bytes() if file else None for file in (tls.authority, tls.key, tls.certificate)
    )
    if server_name:
        options.append(("grpc.ssl_target_name_override", server_name))
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(authority, key, certificate), options)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def join_address(host: str, port: int | str) -> str:
    return f"[{host}]:{port}" if ":" in host and "[" not in host else f"{host}:{port}"


def split_address(address: str) -> tuple[str, int]:
    """The host of HOST:PORT, without the brackets of an IPv6 address, and the port."""
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)
