"""An archive in a real S3 server, screened by one process and by a Ray cluster of two nodes."""

import signal
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from tests.kit.archives import film, rows_of, zipped
from tests.kit.clusters import S3, Ray, decoders_of
from tests.kit.processes import LUNGATE, Process, lungate


@pytest.fixture
def s3(own_network, tmp_path):
    files = {f"films/ward {number % 3}/IM{number}": film(number) for number in range(24)}
    files["films/export.zip"] = zipped(
        {f"IM{number}": film(number) for number in range(24, 44)}
        | {"inner.zip": zipped({f"IM{number}": film(number) for number in range(44, 48)})}
    )
    files |= {"films/cut": film(48)[:50_000], "films/notes.txt": b"no film", "more/child": film(49)}
    files["more/films.csv"] = b"File,Patient Age\nchild,7\nabsent,50\n"
    with S3(tmp_path / "s3") as server:
        server.put("archive", files)
        yield server


def screen(sources, table, *options, env):
    return Process(*LUNGATE, "screen", *sources, "--out", table, "--identifiers", *options, env=env)


def finish(command, status=1):
    with command:
        assert command.process.wait(300) == status, command.log
        assert "Traceback" not in command.log
        return command.log


def test_two_nodes_give_the_table_of_one_process_also_when_one_is_killed(s3, tmp_path):
    sources = ["s3://archive/films", "s3://archive/more/films.csv"]
    finish(screen(sources, tmp_path / "alone.parquet", env=s3.env))
    alone = rows_of(tmp_path / "alone.parquet")
    assert Counter(row["reason_code"] for row in alone) == {None: 49, "truncated": 1, "unreadable_file": 1}
    assert [row["file"] for row in alone if row["out_of_range"]] == ["s3://archive/more/child"]

    with tempfile.TemporaryDirectory() as home, Ray(Path(home), s3.env) as ray:
        log = finish(screen(sources, tmp_path / "whole.parquet", "--ray", ray.address, env=ray.env))
        assert "Ray nodes: 2." in log
        assert rows_of(tmp_path / "whole.parquet") == alone

        ray.second.wait_for(lambda: not decoders_of(ray.second))  # they end with their job
        with screen(sources, tmp_path / "killed.parquet", "--ray", ray.address, env=ray.env) as command:
            command.wait_for(lambda: decoders_of(ray.second), 200)
            assert not (tmp_path / "killed.parquet").exists()
            ray.second.stop(signal.SIGKILL)
            finish(command)
        assert rows_of(tmp_path / "killed.parquet") == alone


@pytest.mark.parametrize(
    ("address", "words"), [("local", "HOST:PORT"), ("ray://127.0.0.1:10001", "HOST:PORT"), ("127.0.0.1:1", "answers")]
)
def test_a_wrong_address_is_refused(own_network, tmp_path, address, words):
    done = lungate("screen", tmp_path, "--out", tmp_path / "results.csv", "--ray", address, ok=False)
    assert words in done.stderr
    assert not list(tmp_path.iterdir())
