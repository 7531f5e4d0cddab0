"""`lungate screen --out`, as a user runs it."""

import csv
from datetime import date

import pytest
from benchmarks import archive

from tests.kit import films
from tests.kit.archives import film, rows_of, write, zipped
from tests.kit.processes import DECODER, LUNGATE, Process, Service, lungate


@pytest.fixture
def export(tmp_path):
    files = {"IM1": film(1, Manufacturer="=cmd|calc"), "x.zip": zipped({"IM2": film(2)}), "junk": b"no film"}
    return write(tmp_path / "export", files)


def test_a_table_has_each_films_result_and_grows_with_the_archive(export, screen, tmp_path):
    table = tmp_path / "results.parquet"
    assert lungate("screen", export, "--out", table, ok=False).returncode == 1
    first, junk, second = rows_of(table)
    assert (second["file"], second["instance_uid"], second["study_uid"]) == (f"{export}/x.zip/IM2", "1.2.2", "1.4.2")
    assert (first["study_date"], first["scanner"]) == (date(2024, 3, 31), "=cmd|calc")
    assert second["covid_probability"] == screen(film(2)).scores.probability
    assert (junk["outcome"], junk["covid_probability"]) == ("error", None)
    assert not {"P1", "A1"} & set(first.values())
    assert table.stat().st_mode & 0o077 == 0

    write(export, {"junk": film(3), "new": film(4)})
    again = lungate("screen", ".", "--out", table, cwd=export)
    assert "Files to screen: 2, besides 2 that are done." in again.stderr
    assert [row["instance_uid"] for row in rows_of(table)] == ["1.2.1", "1.2.3", "1.2.4", "1.2.2"]
    assert sorted(file.name for file in tmp_path.iterdir()) == ["export", "results.parquet"]


def test_a_manifest_gives_ages_and_the_csv_runs_no_formula(export, tmp_path):
    write(tmp_path, {"list.csv": b"Scan,Patient Age\nIM1,7\n"})
    options = ["--column", "path=Scan", "--root", "export", "--identifiers", "--out", "results.csv"]
    done = lungate("screen", "export/IM1", "list.csv", *options, cwd=tmp_path)
    assert "Columns used: Scan (as path), Patient Age (as age)." in done.stderr
    with (tmp_path / "results.csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    assert (row["age_years"], row["decision"], row["scanner"]) == ("7", "indeterminate", "'=cmd|calc")
    assert (row["patient_id"], row["accession_number"]) == ("P1", "A1")


def test_another_releases_table_and_a_users_own_file_are_left_alone(export, site, gateway, tmp_path):
    films.add_release(site, "other", tmp_path / "scratch")
    lungate("screen", export / "IM1", "--out", table := tmp_path / "results.csv", "--server", gateway.address)
    (own := tmp_path / "own.csv").write_text("file,label\nIM1,covid\n")
    before = table.read_bytes(), own.read_bytes()
    other = ["--repository", site.root, "--release", "other"]
    assert "this run is of other" in lungate("screen", export, "--out", table, *other, ok=False).stderr
    assert "left alone" in lungate("screen", export, "--out", own, "--server", gateway.address, ok=False).stderr
    assert (table.read_bytes(), own.read_bytes()) == before
    assert "besides 1 that are done" in lungate("screen", export / "IM1", "--out", table).stderr


def test_a_busy_gateway_costs_no_row_and_a_second_run_is_turned_away(tmp_path):
    write(tmp_path, {"x.zip": zipped({f"IM{number:02}": film(number) for number in range(12)})})
    with Service("serve", "--workers", 1, "--max-requests", 2) as service:
        arguments = ["screen", tmp_path / "x.zip", "--out", tmp_path / "results.parquet", "--server", service.address]
        (decoder,) = service.children(DECODER)
        decoder.suspend()
        with Process(*LUNGATE, *arguments) as command:
            command.wait_for(lambda: service.metric("lungate_requests_total", outcome="overloaded"))
            second = lungate(*arguments, ok=False)
            decoder.resume()
            assert command.process.wait(120) == 0, command.log
    assert "another run is writing" in second.stderr
    rows = rows_of(tmp_path / "results.parquet")
    assert [(row["instance_uid"], row["outcome"]) for row in rows] == [(f"1.2.{n}", "screened") for n in range(12)]


def test_three_kills_lose_and_double_no_row(tmp_path):
    """The quick form of benchmarks/archive.py."""
    figures = archive.measure(tmp_path, 1000, 100, ["--repository", archive.light_release(tmp_path / "light")])
    assert figures["rows"] == figures["distinct films"] == figures["screened"] == 1000
    first, second, third = figures["done at each kill"]
    assert 0 < first < second < third < 1000
