"""A manifest as screening reads it: each film's path, and its patient's age."""

from dataclasses import dataclass

from lungate.tables.ages import AGE_COLUMNS, age_on, read_age, says_child
from lungate.tables.options import AS_IT_COMES, TableOptions
from lungate.tables.paths import Paths
from lungate.tables.problems import DataError, naming
from lungate.tables.table import check_columns, read_table

SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet")  # that tell a manifest from a film


@dataclass(frozen=True, slots=True)
class ListedFilm:
    line: int
    path: str  # or a URL. Nothing need be there
    age: float | None


@dataclass(frozen=True)
class Manifest:
    films: list[ListedFilm]
    account: list[str]  # sentences on how the file was understood, for the user


def read_manifest(name: str, content: bytes, options: TableOptions = AS_IT_COMES) -> Manifest:
    """`name` is the manifest's path or URL. Raises one `DataError` that lists the bad rows."""
    with naming(name):
        table = read_table(content, options, [["path"]])
        check_columns(options, [table])
    folder = name.rpartition("/")[0] or ("/" if name.startswith("/") else ".")
    paths = Paths(table.cells("path"), folder, options)
    films, problems = [], []
    for line in table.lines:
        try:
            cells = table.known(line)
            if "path" not in cells:
                raise ValueError("the path is missing")
            age, born = read_age(table, cells)
        except ValueError as error:
            problems.append(f"line {line}: {error}")
            continue
        if born:
            age = age_on(None, born)
        if age is None and says_child(cells):
            age = 0
        films.append(ListedFilm(line, paths.read(cells["path"]), age))
    if problems or not films:
        raise DataError(name, problems or ["it holds no films"])
    used = ["path", *AGE_COLUMNS, *(["date"] if "birth_date" in table.columns else [])]
    return Manifest(films, [*table.account(used), *paths.account()])
