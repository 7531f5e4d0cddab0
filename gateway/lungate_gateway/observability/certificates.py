"""When a service's certificates expire, as a metric. The gateway and the bridge both give it."""

from collections.abc import Mapping
from pathlib import Path

from prometheus_client import CollectorRegistry, Gauge

from lungate.errors import LungateError


def watch_certificates(files: Mapping[str, Path], registry: CollectorRegistry) -> None:
    """As they were at the start, which is when they are read."""
    expiry = Gauge(
        "lungate_certificate_expiry_timestamp_seconds", "When a certificate ends.", ["setting"], registry=registry
    )
    for setting, file in files.items():
        from cryptography import x509

        try:
            chain = x509.load_pem_x509_certificates(file.read_bytes())
        except ValueError as error:
            raise LungateError(f"{file} holds no PEM certificate") from error
        ends = [certificate.not_valid_after_utc.timestamp() for certificate in chain]
        # A chain needs every link. A bundle of authorities may keep an old one beside its successor.
        expiry.labels(setting).set(max(ends) if setting.endswith("_ca") else min(ends))
