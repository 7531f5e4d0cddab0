"""Who may use the page. An account does nothing until an operator approves it."""

import hashlib
import secrets
import sqlite3
import threading
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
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
    ],
    [
        "ALTER TABLE accounts ADD COLUMN id TEXT NOT NULL DEFAULT ''",
        "UPDATE accounts SET id = lower(hex(randomblob(16)))",
        """CREATE TABLE resets (
            digest TEXT PRIMARY KEY, email TEXT NOT NULL REFERENCES accounts ON DELETE CASCADE,
            expires REAL NOT NULL)""",
    ],
]


@dataclass(frozen=True)
class Account:
    id: str  # what owns cases. Whoever registers the same address later gets another.
    email: str
    name: str
    accepted_terms: str  # when
    approved: bool
    session: str  # what cookies hold. A new one signs the account out everywhere.


def _account(row: sqlite3.Row) -> Account:
    return Account(row["id"], row["email"], row["name"], row["accepted_terms"], bool(row["approved"]), row["session"])


def normalise_email(email: str) -> str:
    return email.strip().lower()


def _digest(token: str) -> str:
    """Only this is stored, so that a copy of the file opens no account."""
    return hashlib.sha256(token.encode()).hexdigest()


def _reset_account(db: sqlite3.Connection, token: str) -> Account | None:
    query = "SELECT accounts.* FROM resets JOIN accounts USING (email) WHERE digest = ? AND expires > ?"
    row = db.execute(query, [_digest(token), time.time()]).fetchone()
    return _account(row) if row else None


def _set_password(db: sqlite3.Connection, account: Account, hashed: str) -> None:
    """It also ends the account's sessions and its reset links."""
    values = hashed, secrets.token_hex(16), account.id
    db.execute("UPDATE accounts SET password = ?, session = ? WHERE id = ?", values)
    db.execute("DELETE FROM resets WHERE email = ?", [account.email])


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
        session, id = secrets.token_hex(16), secrets.token_hex(16)
        values = normalise_email(email), name, self._hash(password), f"{datetime.now(UTC):%FT%TZ}", session, id
        with self._database.transaction() as db:
            db.execute("INSERT OR IGNORE INTO accounts VALUES (?, ?, ?, ?, 0, ?, ?)", values)

    def _hash(self, password: str) -> str:
        with self._hashing:
            return self._hasher.hash(password)

    @cached_property
    def _dummy_hash(self) -> str:
        return self._hasher.hash(secrets.token_hex())

    def _row(self, email: str) -> sqlite3.Row | None:
        with self._database.transaction() as db:
            return db.execute("SELECT * FROM accounts WHERE email = ?", [normalise_email(email)]).fetchone()

    def password_hash(self, email: str) -> str:
        """It is empty for an unknown address."""
        row = self._row(email)
        return row["password"] if row else ""

    def check(self, email: str, password: str) -> Account | None:
        row = self._row(email)
        try:  # an unknown address takes as long, so that the time does not tell who has an account
            with self._hashing:
                self._hasher.verify(row["password"] if row else self._dummy_hash, password)
        except VerificationError:
            return None
        return _account(row) if row else None

    def by_email(self, email: str) -> Account | None:
        row = self._row(email)
        return _account(row) if row else None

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

    def change_password(self, account: Account, password: str) -> None:
        hashed = self._hash(password)
        with self._database.transaction() as db:
            _set_password(db, account, hashed)

    def start_reset(self, account: Account, lifetime: timedelta) -> str:
        """Gives the token of a link that sets a new password once."""
        token, now = secrets.token_urlsafe(32), time.time()
        with self._database.transaction() as db:
            db.execute("DELETE FROM resets WHERE expires <= ?", [now])
            values = _digest(token), account.email, now + lifetime.total_seconds()
            db.execute("INSERT INTO resets VALUES (?, ?, ?)", values)
        return token

    def by_reset_token(self, token: str) -> Account | None:
        with self._database.transaction() as db:
            return _reset_account(db, token)

    def finish_reset(self, token: str, password: str) -> bool:
        """False if the token has expired or has been used."""
        hashed = self._hash(password)
        with self._database.transaction() as db:
            if account := _reset_account(db, token):
                _set_password(db, account, hashed)
        return account is not None

    def remove(self, email: str) -> None:
        self._change("DELETE FROM accounts WHERE email = ?", email)
        self._database.erase_journal()

    def _change(self, statement: str, email: str, *values: str) -> None:
        with self._database.transaction() as db:
            if not db.execute(statement, [*values, normalise_email(email)]).rowcount:
                raise LungateError(f"there is no account for {email}")
