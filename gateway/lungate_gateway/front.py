"""What the two fronts share: their way to the gateway, their storage, and their words for a result."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from pydantic import FilePath

from lungate.client import Client, connect
from lungate.errors import LungateError
from lungate.result import Decision, Scores
from lungate.wire import DEFAULT_PORT
from lungate_gateway.config import ListenSettings
from lungate_gateway.settings import Address


class FrontSettings(ListenSettings):
    server: Address = f"127.0.0.1:{DEFAULT_PORT}"
    """The gateway, as HOST:PORT."""
    server_ca: FilePath | None = None
    """The authority that signed the gateway's certificate."""
    server_cert: FilePath | None = None
    """Our client certificate for the gateway."""
    server_key: FilePath | None = None
    """Its key."""
    server_token_file: FilePath | None = None
    """A file that holds our token for the gateway."""

    def client(self) -> Client:
        return connect(self.server, self.server_ca, self.server_cert, self.server_key, self.server_token_file)


class Database:
    """A SQLite file that only its owner can read. Migration N takes it from version N to N + 1."""

    def __init__(self, file: Path, migrations: Sequence[Sequence[str]], *, create: bool) -> None:
        self.file = file
        if not (create or file.exists()):
            raise LungateError(f"there is no {file}: name the folder with --state, before the sub-command")
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.close(os.open(file, os.O_CREAT | os.O_RDWR, 0o600))
        with self.transaction() as connection:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > len(migrations):
                raise LungateError(f"{file} has a newer format: upgrade Lungate")
            for number, statements in enumerate(migrations[version:], version + 1):
                for statement in (*statements, f"PRAGMA user_version = {number}"):
                    connection.execute(statement)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """On disk when it ends. What it deletes is overwritten."""
        with closing(sqlite3.connect(self.file, timeout=60, isolation_level=None)) as connection:
            connection.row_factory = sqlite3.Row
            connection.executescript("PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON")
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                yield connection


def disease(scores: Scores) -> str:
    return "COVID-19" if scores.target == "covid" else scores.target.replace("_", " ")


def headline(scores: Scores) -> str:
    name = disease(scores)
    words = {Decision.SUSPECTED: f"{name} suspected", Decision.NOT_SUSPECTED: f"{name} not suspected"}
    return words.get(scores.decision, f"Indeterminate for {name}")


def figures(scores: Scores) -> str:
    return (
        f"Probability {scores.probability:.1%} against a threshold of {scores.threshold:.1%}, "
        f"where {scores.prevalence:.0%} of patients have it. Anomaly percentile {scores.anomaly_percentile:.0f}."
    )


def sentence(words: str) -> str:
    return f"{words[:1].upper()}{words[1:]}."
