"""`lungate train --log-to`, read back with TensorBoard and MLflow themselves."""

import os
from unittest.mock import patch

import pytest
from accelerate.tracking import TensorBoardTracker
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lungate_training.engine import checkpoint
from tests.kit.processes import free_port
from tests.kit.training import interrupted_at, read_curves, train_here

BOTH = ["--log-to", "tensorboard", "--log-to", "mlflow"]


@pytest.fixture(autouse=True)
def _mlflow_in_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with patch.dict(os.environ, MLFLOW_TRACKING_URI=f"sqlite:///{tmp_path}/mlflow.db"):
        yield


def test_an_interrupted_run_gives_each_tracker_one_whole_curve_and_no_path(manifest, tmp_path):
    with interrupted_at(25):
        train_here("resnet18", manifest, run := tmp_path / "ours", "steps=40", options=BOTH, status=1)
    assert os.environ["MLFLOW_DISABLE_TELEMETRY"] == "true"
    import mlflow  # only now, since it reports on its use unless it was told not to

    assert mlflow.telemetry.get_telemetry_client() is None
    client = mlflow.MlflowClient()
    experiment = client.get_experiment_by_name("lungate").experiment_id
    assert [each.info.status for each in client.search_runs(experiment)] == ["KILLED"]
    train_here("resnet18", manifest, run, "steps=40", options=BOTH)

    (logged,), events = client.search_runs(experiment), EventAccumulator(str(run / "tensorboard")).Reload()
    assert (logged.info.status, logged.info.run_name) == ("FINISHED", "ours")
    for name in ("learning_rate", "train/loss", "validation/class"):
        kept = [(row["step"], pytest.approx(row[name], rel=1e-4)) for row in read_curves(run) if name in row]
        assert [(each.step, each.value) for each in events.Scalars(name)] == kept
        assert [(each.step, each.value) for each in client.get_metric_history(logged.info.run_id, name)] == kept
    settings = logged.data.params
    assert (settings["model.size"], settings["data_digest"]) == ("64", checkpoint.read_record(run).data_digest)
    assert settings["data_digest"] in str(events.Tensors("settings/text_summary"))
    assert str(manifest.parent) not in str(logged)


def test_a_tracker_that_fails_does_not_end_the_run(manifest, tmp_path, monkeypatch, caplog):
    def full(_, values, step):
        if step:
            raise OSError("No space left on device")

    monkeypatch.setattr(TensorBoardTracker, "log", full)
    train_here("resnet18", manifest, tmp_path, options=["--log-to", "tensorboard"])
    assert caplog.text.count("goes on without tensorboard, which failed: No space") == 1
    assert read_curves(tmp_path)[-1]["step"] == 20


def test_a_server_that_is_not_there_stops_the_run_before_it_trains(manifest, tmp_path):
    os.environ["MLFLOW_TRACKING_URI"] = f"http://me:secret@127.0.0.1:{free_port()}"
    os.environ["MLFLOW_HTTP_REQUEST_MAX_RETRIES"] = "0"
    said = train_here("resnet18", manifest, tmp_path, options=["--log-to", "mlflow"], status=1)
    assert "mlflow cannot log this run" in said
    assert "127.0.0.1" in said
    assert "secret" not in said
    assert not (tmp_path / "curves.csv").exists()
