"""Limits on guessing passwords, and on asking for e-mails. A restart clears the counts."""

import flask
from limits import RateLimitItem, parse
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

from lungate_gateway.web.accounts import Account, Accounts, normalise_email

_GUESSES = parse("5 per 15 minutes")
_RESETS = parse("3 per 15 minutes")
_PER_ADDRESS = parse("60 per 15 minutes")  # a clinic may share one address


class Attempts:
    """Each method ends the request with a 429 once its limit is reached."""

    def __init__(self, accounts: Accounts) -> None:
        self._accounts = accounts
        self._limiter = MovingWindowRateLimiter(MemoryStorage())

    def count(self) -> None:
        self._hit(_PER_ADDRESS, str(flask.request.remote_addr))

    def count_reset(self, email: str) -> None:
        self.count()
        self._hit(_RESETS, normalise_email(email))

    def check_password(self, email: str, password: str) -> Account | None:
        self.count()
        # Guesses count against one password, so a new one ends a lockout, whichever process has set it.
        guessed = normalise_email(email), self._accounts.password_hash(email)
        self._hit(_GUESSES, *guessed, advice="Try again in 15 minutes, or reset your password.")
        if account := self._accounts.check(email, password):
            self._limiter.clear(_GUESSES, *guessed)
        return account

    def _hit(self, limit: RateLimitItem, *key: str, advice: str = "Try again in 15 minutes.") -> None:
        if not self._limiter.hit(limit, *key):
            flask.abort(429, f"There have been too many attempts. {advice}")
