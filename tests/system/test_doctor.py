"""`lungate doctor`."""

import json
from dataclasses import replace

import pytest

from lungate.imaging.decode import decode
from lungate.inference import local
from lungate.inference.batches import GPU_BATCH_SIZES
from lungate.inference.runtime import load_onnxruntime
from lungate.pipeline.screening import Pipeline
from lungate.releases.repository import locate, starter
from lungate.results.film import Request
from lungate.results.reasons import Reason
from lungate_gateway.doctor.report import Agreement, limiting_stage
from tests.kit import films, forms
from tests.kit.processes import free_port, lungate


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "films").mkdir()
    (folder / "junk").write_bytes(b"junk")
    for crop in (0, 8):
        (folder / str(crop)).write_bytes(forms.dicom(forms.sample()[crop:, crop:]))
    return folder


def test_each_backend_gets_its_figures_and_one_that_is_down_fails(start_triton, folder, tmp_path):
    out, down = tmp_path / "report.json", f"127.0.0.1:{free_port()}"
    with start_triton(starter()) as triton:
        options = "--seconds", 0.1, "--callers", 8, "--workers", 1, "--out", out
        done = lungate("doctor", "--films", folder, "--triton", f"{triton.address},{down}", *options, ok=False)
    assert done.returncode == 1
    assert "3 files, of which 2 get a score" in done.stdout
    assert f"Triton at {triton.address}: passed" in done.stdout
    assert f"Triton at {down}: FAILED" in done.stdout
    *working, failed = json.loads(out.read_text())["backends"]
    assert (len(working), failed["load_seconds"], failed["speed"]) == (2, None, None)
    for backend in working:
        assert backend["agreement"]["same_decisions"] == 3
        assert backend["agreement"]["largest_difference"] < 1e-3
        assert backend["speed"]["mean_batch"] >= 1
        assert backend["speed"]["ms_per_film"]["networks"] > 0


def test_a_triton_with_other_weights_fails_its_self_check(start_triton, site, tmp_path):
    ours, other = site.release().models[1], films.add_release(site, "other", tmp_path).models[1]
    site.model_file(other).replace(site.model_file(ours))
    site.model_file(other).parent.rmdir()
    with start_triton(site.root) as triton:
        done = lungate("doctor", "--triton", triton.address, "--workers", 1, ok=False)
    assert done.returncode == 1
    assert "ONNX Runtime on processors: passed" in done.stdout
    assert "fails its self-check" in done.stdout


@pytest.mark.skipif(local.has_cuda(), reason="this ONNX Runtime has CUDA")
def test_asking_for_cuda_without_it_says_what_to_install():
    assert "onnxruntime-gpu" in lungate("doctor", "--device", "cuda", "--workers", 1, ok=False).stdout
    assert "onnxruntime-gpu" in lungate("serve", "--device", "cuda", "--port", 0, "--metrics-port", 0, ok=False).stderr


def test_cuda_sessions_have_fixed_sizes_and_no_tf32(monkeypatch, film, screen):
    """The processor answers in the GPU's place, and all else is as it would be there."""
    onnxruntime, asked = load_onnxruntime(), []
    real = onnxruntime.InferenceSession

    def session(file, options, providers, **more):
        made = real(file, options, ["CPUExecutionProvider"])
        if providers != ["CPUExecutionProvider"]:
            asked.append((made.get_inputs()[0].shape[0], *providers))
            made.get_providers = lambda: [local.CUDA]
        return made

    monkeypatch.setattr(onnxruntime, "InferenceSession", session)
    monkeypatch.setattr(local, "has_cuda", lambda: True)
    repository, release = locate(None, None)
    pipeline = Pipeline.open(local.LocalBackend(cuda=True), repository, release)
    tf32 = [{"use_tf32": "0"} if model.precision != "fp16" else {} for model in release.models]
    assert asked == [(size, (local.CUDA, options)) for options in tf32 for size in GPU_BATCH_SIZES]
    assert pipeline.runner.wants_batches
    found = pipeline.examine(decode(film), Request(film)).scores
    assert found.probabilities == pytest.approx(screen(film).scores.probabilities, abs=1e-4)


def test_a_moved_probability_or_a_changed_outcome_is_a_disagreement(screen, film):
    expected = screen(film)
    probabilities = {name: value + 0.01 for name, value in expected.scores.probabilities.items()}
    moved = replace(expected, scores=replace(expected.scores, probabilities=probabilities))
    refused = replace(expected, scores=None, reason_code=Reason.NOT_A_CHEST)
    verdicts = [Agreement.of([(0, found, expected)], 2e-3).passed for found in (expected, moved, refused)]
    assert verdicts == [True, False, False]


@pytest.mark.parametrize(
    ("decoders", "workers", "networks", "stage"),
    [(0.99, 0.5, 9, "decoding"), (0.3, 0.99, 9, "networks"), (0.3, 0.99, 1, "pipeline"), (0.3, 0.5, 9, "callers")],
)
def test_the_busiest_stage_is_the_limit(decoders, workers, networks, stage):
    busy = {"gateway": 0.1, "decoders": decoders, "workers": workers}
    assert limiting_stage(busy, {"networks": networks, "pipeline": 2}) == stage
