"""`lungate web`."""

import logging
import signal
import threading
from datetime import timedelta

import click

from lungate.errors import LungateError
from lungate.machine import keep_freed_memory
from lungate_gateway.observability.logs import fields, use_json_logs
from lungate_gateway.settings import settings_command
from lungate_gateway.web.accounts import Account, Accounts
from lungate_gateway.web.app import make_app
from lungate_gateway.web.cases import Cases
from lungate_gateway.web.config import WebSettings
from lungate_gateway.web.mail import Mailer
from lungate_gateway.web.pages.passwords import reset_link
from lungate_gateway.web.server import listen

log = logging.getLogger(__name__)


@settings_command(WebSettings, "LUNGATE_WEB_")
def command(settings: WebSettings) -> None:
    """Serve a page where approved people upload a film and read its result. It asks a gateway for the answer."""
    use_json_logs()
    keep_freed_memory()
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    accounts, cases = Accounts(settings.state), Cases(settings.state, settings.keep)
    with settings.client() as client, Mailer(settings) as mailer:
        server = listen(settings, make_app(settings, accounts, cases, client, mailer))
        cases.recover()
        threading.Thread(target=server.serve).start()
        log.info("listening", extra=fields(host=settings.host, port=server.bind_addr[1]))
        threading.Thread(target=_expire, args=[cases, settings.keep, stopping], daemon=True).start()
        stopping.wait()
        server.stop()


def _expire(cases: Cases, keep: timedelta, stopping: threading.Event) -> None:
    while not stopping.is_set():
        try:
            if count := cases.delete_expired():
                log.info("cases expired", extra=fields(count=count))
        except Exception:
            log.exception("expired cases could not be deleted")
        stopping.wait(min(60, keep.total_seconds()))


def _find(accounts: Accounts, email: str) -> Account:
    if account := accounts.by_email(email):
        return account
    raise LungateError(f"there is no account for {email}")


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
def reset(settings: WebSettings, email: str) -> None:
    """Print a link with which an account's owner can set a new password, once, within 24 hours."""
    accounts = Accounts(settings.state, create=False)
    click.echo(reset_link(settings, accounts, _find(accounts, email), timedelta(hours=24)))
    if not settings.url:
        click.echo("Put the page's address before that, or name it with --url.", err=True)


@command.command()
@click.argument("email")
@click.pass_obj
def remove(settings: WebSettings, email: str) -> None:
    """Delete an account with its cases, and end its sessions."""
    accounts = Accounts(settings.state, create=False)
    account = _find(accounts, email)
    accounts.remove(email)  # first, so that it adds no more
    count = Cases(settings.state, settings.keep).delete_all(account)
    click.echo(f"Removed {email}" + (f", and deleted its cases: {count}" if count else ""))
