"""Who may use the page. An account does nothing until an operator approves it."""

import secrets
import sqlite3
import threading
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from lungate.errors import LungateError
from lungate_gateway.database import Database

_MIGRATIONS = [
    [
        """CREATE TABLE accounts (
            email TEXT PRIMARY KEY, name TEXT NOT NULL, password TEXT NOT NULL, accepted_terms TEXT NOT NULL,
            approved INTEGER NOT NULL DEFAULT 0, session TEXT NOT NULL UNIQUE)""",
        "CREATE TABLE secrets (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    ]
]


@dataclass(frozen=True)
class Account:
    email: str
    name: str
    accepted_terms: str  # when
    approved: bool
    session: str  # what cookies hold. A new one signs the account out everywhere.


def _account(row: sqlite3.Row) -> Account:
    return Account(row["email"], row["name"], row["accepted_terms"], bool(row["approved"]), row["session"])


def normalise_email(email: str) -> str:
    return email.strip().lower()


class Accounts:
    def __init__(self, folder: Path, *, create: bool = True) -> None:
        self._database = Database(folder / "accounts.sqlite", _MIGRATIONS, create=create)
        self._hasher = PasswordHasher()
        self._hashing = threading.Semaphore(4)  # each hash takes 64 MiB

    def cookie_key(self) -> str:
        with self._database.transaction() as db:
            db.execute("INSERT OR IGNORE INTO secrets VALUES ('cookies', ?)", [secrets.token_hex(32)])
            return db.execute("SELECT value FROM secrets WHERE name = 'cookies'").fetchone()[0]

    def register(self, name: str, email: str, password: str) -> None:
        """An address that is taken changes nothing and says nothing, so the page does not tell who has an account."""
        with self._hashing:
            hashed = self._hasher.hash(password)
        values = normalise_email(email), name, hashed, f"{datetime.now(UTC):%FT%TZ}", secrets.token_hex(16)
        with self._database.transaction() as db:
            db.execute("INSERT OR IGNORE INTO accounts VALUES (?, ?, ?, ?, 0, ?)", values)

    @cached_property
    def _dummy_hash(self) -> str:
        return self._hasher.hash(secrets.token_hex())

    def check(self, email: str, password: str) -> Account | None:
        with self._database.transaction() as db:
            row = db.execute("SELECT * FROM accounts WHERE email = ?", [normalise_email(email)]).fetchone()
        try:  # an unknown address takes as long, so that the time does not tell who has an account
            with self._hashing:
                self._hasher.verify(row["password"] if row else self._dummy_hash, password)
        except VerificationError:
            return None
        return _account(row)

    def by_session(self, session: str) -> Account | None:
        with self._database.transaction() as db:
            row = db.execute("SELECT * FROM accounts WHERE session = ? AND approved", [session]).fetchone()
        return _account(row) if row else None

    def everyone(self) -> list[Account]:
        with self._database.transaction() as db:
            return [_account(row) for row in db.execute("SELECT * FROM accounts ORDER BY accepted_terms, email")]

    def approve(self, email: str) -> None:
        self._change("UPDATE accounts SET approved = 1 WHERE email = ?", email)

    def sign_out(self, email: str) -> None:
        self._change("UPDATE accounts SET session = ? WHERE email = ?", email, secrets.token_hex(16))

    def remove(self, email: str) -> None:
        self._change("DELETE FROM accounts WHERE email = ?", email)
        self._database.erase_journal()

    def _change(self, statement: str, email: str, *values: str) -> None:
        with self._database.transaction() as db:
            if not db.execute(statement, [*values, normalise_email(email)]).rowcount:
                raise LungateError(f"there is no account for {email}")
