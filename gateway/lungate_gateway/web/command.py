"""`lungate web`."""

import logging
import signal
import threading

import click

from lungate_gateway.observability.logs import fields, use_json_logs
from lungate_gateway.settings import settings_command
from lungate_gateway.web.accounts import Accounts
from lungate_gateway.web.app import make_app
from lungate_gateway.web.config import WebSettings
from lungate_gateway.web.server import listen

log = logging.getLogger(__name__)


@settings_command(WebSettings, "LUNGATE_WEB_")
def command(settings: WebSettings) -> None:
    """Serve a page where approved people upload a film and read its result. It asks a gateway for the answer."""
    use_json_logs()
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    with settings.client() as client:
        server = listen(settings, make_app(settings, Accounts(settings.state), client))
        threading.Thread(target=server.serve).start()
        log.info("listening", extra=fields(host=settings.host, port=server.bind_addr[1]))
        stopping.wait()
        server.stop()


@command.command("accounts")
@click.pass_obj
def list_accounts(settings: WebSettings) -> None:
    """Show the accounts, and which are waiting."""
    for account in Accounts(settings.state, create=False).everyone():
        click.echo(
            f"{'approved' if account.approved else 'waiting':8}  {account.accepted_terms}  "
            f"{account.email}  {account.name!r}"
        )


@command.command()
@click.argument("email")
@click.pass_obj
def approve(settings: WebSettings, email: str) -> None:
    """Let an account sign in. Make sure first that the person you know is the one who registered."""
    Accounts(settings.state, create=False).approve(email)
    click.echo(f"Approved {email}")


@command.command()
@click.argument("email")
@click.pass_obj
def remove(settings: WebSettings, email: str) -> None:
    """Delete an account and end its sessions. Someone who has lost a password can then register again."""
    Accounts(settings.state, create=False).remove(email)
    click.echo(f"Removed {email}")
