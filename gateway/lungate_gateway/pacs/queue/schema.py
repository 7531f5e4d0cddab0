"""The queue's tables, and opening them.

A study has films and results, and each result has a delivery for each object and destination. A film's file and a
delivery's object lie in tables of their own, and are deleted as soon as they have served. The other rows stay until
they expire. `patient_id`, `person`, `accession` and `identity_digest` hold keyed hashes.

SQLite has no statistics here, so a query that it could answer by reading every finished row names the index to use.
"""

from enum import StrEnum
from pathlib import Path

from lungate.errors import LungateError
from lungate_gateway.database import Database
from lungate_gateway.pacs.keys import Key


class FilmState(StrEnum):
    RECEIVED = "received"
    RESENT = "resent"  # it has been screened, and has come again
    DONE = "done"
    REPLACED = "replaced"  # by a corrected version in the same study
    MOVED = "moved"  # to another patient or study


class DeliveryState(StrEnum):
    WAITING = "waiting"
    REFUSED = "refused"  # the destination takes no objects of this class. It is still tried, but seldom.
    FAILED = "failed"
    DELIVERED = "delivered"
    DROPPED = "dropped"


# Conditions for queries.
IS_HELD = "state IN ('received', 'resent')"  # a film whose file is needed
IS_UNSENT = "state IN ('waiting', 'refused', 'failed')"  # a delivery whose object is needed
# A result that is its study's latest, is no withdrawal, and is about a film that no correction has overtaken.
IS_STANDING = """result NOT NULL
    AND results.id = (SELECT max(id) FROM results AS versions WHERE versions.study_id = results.study_id)
    AND EXISTS (SELECT 1 FROM films WHERE films.id = film_id AND films.state IN ('resent', 'done'))"""

_FORMAT_1 = [
    """CREATE TABLE films (
        id INTEGER PRIMARY KEY AUTOINCREMENT, identity TEXT NOT NULL, pixels TEXT NOT NULL, syntax TEXT NOT NULL,
        likeness BLOB NOT NULL, instance_uid TEXT NOT NULL, study_uid TEXT NOT NULL, received REAL NOT NULL,
        state TEXT NOT NULL DEFAULT 'received', failed INTEGER NOT NULL DEFAULT 0, tries INTEGER NOT NULL DEFAULT 0,
        since REAL NOT NULL, due REAL NOT NULL DEFAULT 0, error TEXT NOT NULL DEFAULT '', result TEXT)""",
    "CREATE INDEX by_identity ON films (identity)",
    "CREATE INDEX by_state ON films (state, failed, due)",
    """CREATE TABLE objects (
        film INTEGER NOT NULL REFERENCES films ON DELETE CASCADE, kind TEXT NOT NULL, data BLOB NOT NULL,
        PRIMARY KEY (film, kind))""",
]
_FORMAT_2 = [
    "ALTER TABLE films RENAME COLUMN identity TO identity_digest",
    "ALTER TABLE films RENAME COLUMN pixels TO pixel_digest",
    "ALTER TABLE films RENAME COLUMN likeness TO thumbnail",
    "ALTER TABLE objects RENAME COLUMN film TO film_id",
    "ALTER TABLE films ADD COLUMN refusal_code TEXT",
    "ALTER TABLE films ADD COLUMN refusal_text TEXT",
]
_FORMAT_3_TABLES = [
    # `state` is 'received' while there is work to do on its films, and then 'done' or 'failed'.
    """CREATE TABLE studies (
        id INTEGER PRIMARY KEY AUTOINCREMENT, study_uid TEXT NOT NULL, patient_id TEXT, received REAL NOT NULL,
        last_arrival REAL NOT NULL, arrivals INTEGER NOT NULL DEFAULT 0, state TEXT NOT NULL DEFAULT 'done',
        tries INTEGER NOT NULL DEFAULT 0, since REAL NOT NULL DEFAULT 0, due REAL NOT NULL DEFAULT 0,
        error TEXT NOT NULL DEFAULT '')""",
    """CREATE TABLE new_films (
        id INTEGER PRIMARY KEY AUTOINCREMENT, study_id INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
        state TEXT NOT NULL, received REAL NOT NULL, instance_uid TEXT NOT NULL, identity_digest TEXT NOT NULL,
        pixel_digest TEXT NOT NULL, syntax TEXT NOT NULL, thumbnail BLOB NOT NULL, refusal_code TEXT, refusal_text TEXT,
        caller TEXT NOT NULL DEFAULT '', acquisition TEXT, acquired TEXT, anonymised INTEGER, accession TEXT,
        note TEXT NOT NULL DEFAULT '', moved_from INTEGER)""",
    # `result` is a film's JSON, and `answer` the gateway's message without its pictures. A withdrawal has neither.
    """CREATE TABLE results (
        id INTEGER PRIMARY KEY AUTOINCREMENT, study_id INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE,
        film_id INTEGER NOT NULL, made REAL NOT NULL, result TEXT, answer BLOB, uid TEXT, filing BLOB, accession TEXT,
        person TEXT, taken TEXT, previous_taken TEXT, predecessors TEXT NOT NULL DEFAULT '[]', resent REAL)""",
    """CREATE TABLE deliveries (
        id INTEGER PRIMARY KEY AUTOINCREMENT, result_id INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,
        destination TEXT NOT NULL, kind TEXT NOT NULL, state TEXT NOT NULL DEFAULT 'waiting', queued REAL NOT NULL,
        tries INTEGER NOT NULL DEFAULT 0, since REAL NOT NULL, due REAL NOT NULL DEFAULT 0,
        error TEXT NOT NULL DEFAULT '', ended REAL)""",
    """CREATE TABLE outgoing (
        delivery_id INTEGER PRIMARY KEY REFERENCES deliveries ON DELETE CASCADE, data BLOB NOT NULL)""",
    """CREATE TABLE outcomes (
        study_id INTEGER NOT NULL REFERENCES studies ON DELETE CASCADE, condition TEXT NOT NULL,
        positive INTEGER NOT NULL, PRIMARY KEY (study_id, condition)) WITHOUT ROWID""",
    "CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
]
# Each earlier film becomes a study of the same id. It has no `acquisition`, and its `identity_digest` has no key.
_FORMAT_3_ROWS = [
    """INSERT INTO studies (id, study_uid, received, last_arrival, since)
    SELECT id, study_uid, received, received, since FROM films WHERE state != 'received'""",
    """INSERT INTO studies (id, study_uid, received, last_arrival, since, state, tries, due, error)
    SELECT id, study_uid, received, received, since, iif(failed, 'failed', state), tries, due, error
    FROM films WHERE state = 'received'""",
    """INSERT INTO new_films (
        id, study_id, state, received, instance_uid, identity_digest, pixel_digest, syntax, thumbnail, refusal_code,
        refusal_text)
    SELECT id, id, iif(state = 'received', state, 'done'), received, instance_uid, identity_digest, pixel_digest,
        syntax, thumbnail, refusal_code, refusal_text FROM films""",
    """INSERT INTO results (id, study_id, film_id, made, result)
    SELECT id, id, id, received, result FROM films WHERE state != 'received'""",
    """INSERT INTO deliveries (id, result_id, destination, kind, state, queued, tries, since, due, error)
    SELECT objects.rowid, id, '', iif(kind = 'capture', 'picture', kind), iif(failed, 'failed', 'waiting'), received,
        tries, since, due, error FROM objects JOIN films ON id = film_id WHERE kind != 'film'""",
    "INSERT INTO outgoing SELECT rowid, data FROM objects WHERE kind != 'film'",
    "DELETE FROM objects WHERE kind != 'film'",
    "DROP TABLE films",
    "ALTER TABLE new_films RENAME TO films",
    "ALTER TABLE objects RENAME TO files",  # and not rebuilt, since a long backlog of films may not fit twice
]
_FORMAT_3_INDEXES = [
    "CREATE INDEX studies_by_uid ON studies (study_uid)",
    "CREATE INDEX studies_by_patient ON studies (patient_id)",
    "CREATE INDEX studies_by_state ON studies (state, due)",
    "CREATE INDEX studies_by_arrival ON studies (last_arrival)",
    "CREATE INDEX films_by_study ON films (study_id)",
    "CREATE INDEX films_by_uid ON films (instance_uid)",
    "CREATE INDEX films_by_time ON films (acquired)",
    "CREATE INDEX films_by_accession ON films (accession)",
    "CREATE INDEX results_by_study ON results (study_id)",
    "CREATE INDEX results_by_uid ON results (uid)",
    "CREATE INDEX results_by_person ON results (person, taken)",
    "CREATE INDEX results_by_accession ON results (accession)",
    "CREATE INDEX deliveries_by_result ON deliveries (result_id)",
    "CREATE INDEX deliveries_by_state ON deliveries (state, destination, due)",
]
_MIGRATIONS = [_FORMAT_1, _FORMAT_2, [*_FORMAT_3_TABLES, *_FORMAT_3_ROWS, *_FORMAT_3_INDEXES]]


def open_queue(folder: Path, *, create: bool = True) -> Database:
    return Database(folder / "queue.sqlite", _MIGRATIONS, create=create)


def open_key(queue: Database, file: Path) -> Key:
    """For the bridge, which makes the key when it first starts."""
    if key := existing_key(queue, file):
        return key
    if not file.exists():
        Key.create(file)
    key = Key(file)
    with queue.transaction() as db:
        db.execute("INSERT INTO facts VALUES ('key', ?)", [key.fingerprint])
    return key


def existing_key(queue: Database, file: Path) -> Key | None:
    """None if the queue has had no key yet. With another key, every film that came again would seem corrected."""
    with queue.transaction() as db:
        known = db.execute("SELECT value FROM facts WHERE name = 'key'").fetchone()
    if not known:
        return None
    key = Key(file)
    if key.fingerprint != known["value"]:
        raise LungateError(f"{file} is not the key that {queue.file} was written with: restore that key")
    return key
