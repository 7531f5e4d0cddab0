"""Joining verdicts to the stored studies, and reading the two together."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path
from typing import Any

from lungate.results.outcomes import Case
from lungate.tables.cells import plain_id
from lungate.tables.problems import DataError
from lungate_gateway.database import Database
from lungate_gateway.pacs.keys import Key
from lungate_gateway.pacs.outcomes.verdicts import Verdict
from lungate_gateway.pacs.queue.schema import IS_STANDING

_PAGE = 500  # rows that are read or written at once. The bridge cannot write meanwhile.
_RESULTS = f"SELECT * FROM results JOIN studies ON studies.id = study_id WHERE {IS_STANDING}"


@dataclass
class Joined:
    outcomes: dict[tuple[int, str], bool] = field(default_factory=dict)  # by the study's id and the condition
    matched: int = 0  # lines
    undecided: int = 0
    unmatched: list[int] = field(default_factory=list)  # the numbers of those lines, as for the next
    unscored: list[int] = field(default_factory=list)


def scored_conditions(queue: Database) -> dict[str, bool]:
    """What any stored result has a score for, and whether that is a release's target."""
    conditions: dict[str, bool] = {}
    for start in count(0, 20 * _PAGE):
        query = """SELECT min(id), result FROM results WHERE id > ? AND id <= ?
            AND json_extract(result, '$.outcome') = 'screened' GROUP BY json_extract(result, '$.release')"""
        with queue.transaction() as db:
            for row in db.execute(query, [start, start + 20 * _PAGE]):
                result = json.loads(row["result"])
                conditions |= {name: name == result.get("target") for name in _scores(result)}
            if not db.execute("SELECT 1 FROM results WHERE id > ?", [start + 20 * _PAGE]).fetchone():
                break
    return conditions


def join(queue: Database, key: Key | None, file: Path, verdicts: Sequence[Verdict], days: int) -> Joined:
    """A test of a patient applies to each of their studies within `days`, and any positive one decides."""
    joined, problems = Joined(), []
    direct: dict[tuple[int, str], Verdict] = {}
    for verdict, rows in _with_results(queue, key, verdicts, days):
        scores = {row["study_id"]: _scores(json.loads(row["result"])) for row in rows}
        pairs = [(study, name) for study in scores for name in verdict.conditions if name in scores[study]]
        if not verdict.conditions:
            joined.undecided += 1
        elif not pairs:
            (joined.unscored if rows else joined.unmatched).append(verdict.line)
        else:
            joined.matched += 1
        for pair in pairs:
            positive = verdict.conditions[pair[1]]
            if verdict.day:
                joined.outcomes[pair] = joined.outcomes.get(pair, False) or positive
            elif (first := direct.setdefault(pair, verdict)).conditions[pair[1]] != positive:
                problems.append(f"lines {first.line} and {verdict.line} disagree about {pair[1]} in one study")
    if problems:
        raise DataError(file, problems)
    joined.outcomes |= {pair: verdict.conditions[pair[1]] for pair, verdict in direct.items()}
    return joined


def keep(queue: Database, joined: Joined) -> None:
    """A study's outcome takes the place of any that an earlier file gave it."""
    rows = [(condition, positive, study_id) for (study_id, condition), positive in joined.outcomes.items()]
    for start in range(0, len(rows), _PAGE):
        with queue.transaction() as db:
            statement = "INSERT OR REPLACE INTO outcomes SELECT id, ?, ? FROM studies WHERE id = ?"
            db.executemany(statement, rows[start : start + _PAGE])


def cases(queue: Database) -> list[Case]:
    """Every outcome so far, beside its study's standing result. A withdrawn result has none."""
    found: dict[tuple[str, str], Case] = {}
    patients: dict[str, int] = {}
    last = (0, "")
    while rows := _page_of_cases(queue, last):
        last = rows[-1]["study_id"], rows[-1]["condition"]
        for row in rows:
            result = json.loads(row["result"])
            if score := _scores(result).get(row["condition"]):
                taken = row["taken"] or datetime.fromtimestamp(row["made"]).isoformat()
                patient = patients.setdefault(row["patient_id"] or row["study_uid"], len(patients))
                is_doubtful = result["decision"] == "indeterminate"
                probability, threshold = score
                # A study that an earlier format knew may be here twice, and its later row counts.
                found[row["study_uid"], row["condition"]] = Case(
                    release=result["release"],
                    month=taken[:7],
                    condition=row["condition"],
                    patient=patient,
                    positive=bool(row["positive"]),
                    probability=probability,
                    flagged=probability >= threshold,
                    indeterminate=is_doubtful,
                )
    return list(found.values())


def _page_of_cases(queue: Database, after: tuple[int, str]) -> list[sqlite3.Row]:
    query = f"""SELECT outcomes.*, study_uid, patient_id, result, taken, made FROM outcomes
        CROSS JOIN studies ON studies.id = outcomes.study_id CROSS JOIN results ON results.study_id = studies.id
        WHERE (outcomes.study_id, condition) > (?, ?) AND {IS_STANDING}
        ORDER BY outcomes.study_id, condition LIMIT {_PAGE}"""
    with queue.transaction() as db:
        return db.execute(query, after).fetchall()


def _with_results(
    queue: Database, key: Key | None, verdicts: Sequence[Verdict], days: int
) -> Iterator[tuple[Verdict, list[sqlite3.Row]]]:
    for start in range(0, len(verdicts), _PAGE):
        with queue.transaction() as db:
            page = [(verdict, _results_for(db, key, verdict, days)) for verdict in verdicts[start : start + _PAGE]]
        yield from page


def _results_for(db: sqlite3.Connection, key: Key | None, verdict: Verdict, days: int) -> list[sqlite3.Row]:
    """An identifier is tried as it is written, and then as it was before a spreadsheet formatted it."""
    if rows := db.execute(f"{_RESULTS} AND study_uid = ?", [verdict.study_uid]).fetchall():
        return rows
    if key is None:  # no study has come since the queue had an earlier format, which kept only UIDs
        return []
    for written in (str, plain_id):
        if verdict.day:
            window = [str(verdict.day - timedelta(days)), str(verdict.day + timedelta(days + 1))]
            query = f"{_RESULTS} AND patient_id = ? AND taken >= ? AND taken < ?"
            rows = db.execute(query, [key.patient_id(written(verdict.patient_id)), *window]).fetchall()
        else:
            rows = db.execute(f"{_RESULTS} AND accession = ?", [key.accession(written(verdict.accession))]).fetchall()
        if rows:
            break
    return rows


def _scores(result: dict[str, Any]) -> dict[str, tuple[float, float]]:
    """The probability and the threshold of each condition, from a result's JSON."""
    scores = {name: (each["probability"], each["threshold"]) for name, each in result.get("findings", {}).items()}
    if target := result.get("target"):
        scores[target] = result["probabilities"][target], result["threshold"]
    return scores
