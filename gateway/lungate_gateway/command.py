"""`lungate serve`."""

from lungate_gateway.config import GatewaySettings
from lungate_gateway.observability.logs import use_json_logs
from lungate_gateway.settings import settings_command


@settings_command(GatewaySettings, "LUNGATE_SERVE_")
def command(settings: GatewaySettings) -> None:
    """Run the gRPC gateway. With no options it listens on loopback, and serves the starter release by itself."""
    import uvloop

    from lungate_gateway.grpc.server import serve

    use_json_logs()
    uvloop.run(serve(settings))
