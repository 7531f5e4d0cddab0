"""int8, fp16 and TensorRT, as far as they can be checked with no GPU."""

import importlib.util
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest

from lungate.errors import ReleaseError
from lungate.imaging.decode import decode
from lungate.inference import selfcheck
from lungate.inference.local import LocalBackend, Session
from lungate.pipeline.screening import Pipeline
from lungate.releases import triton_config
from lungate.results.film import Request
from lungate_export.optimise import plans
from lungate_export.optimise.int8 import harm, quantise
from lungate_training.data.films import load_films
from lungate_training.evaluation.measure import measure
from tests.kit import films
from tests.kit.needs import need
from tests.kit.processes import lungate


def test_int8_is_the_same_in_any_batch_and_cannot_overflow(site):
    model, rng = site.release().models.classifiers[0], np.random.default_rng(0)
    images = np.tanh(
        selfcheck.phantom((1, model.size, model.size)) + rng.normal(0, 0.2, (4, 1, model.size, model.size))
    ).astype(np.float32)
    graph = quantise(site.model_file(model), list(images))
    session = onnxruntime.InferenceSession(graph)
    together = session.run(["logits"], {"image": images * np.float32([1, 1, 1, 9])[:, None, None, None]})[0]
    np.testing.assert_allclose(session.run(["logits"], {"image": images[:1]})[0], together[:1], atol=1e-5)
    weights = [onnx.numpy_helper.to_array(tensor) for tensor in onnx.load_from_string(graph).graph.initializer]
    # Without VNNI, two products of an activation and a weight are summed in 16 bits.
    assert 2 * 255 * max(np.abs(each.astype(int)).max() for each in weights if each.dtype == np.int8) < 2**15


def test_changed_decisions_and_a_lower_auc_count_as_harm(data, pipeline, tmp_path):
    rows = films.rows(data, "validation")
    chosen = load_films(
        films.write_manifest(
            tmp_path / "m.csv",
            [row for row in rows if row["label"] == "covid"][:10]
            + [row for row in rows if row["label"] != "covid"][:20],
        )
    )
    flipped = pipeline.release.fusion.model_copy(update={"weights": -pipeline.release.fusion.weights})
    good, bad = (
        measure(each, chosen, "all")[0]
        for each in (pipeline, replace(pipeline, release=pipeline.release.refitted("bad", fusion=flipped)))
    )
    assert list(harm(good, good)) == []
    assert [fault.split()[0] for fault in harm(good, bad)] == ["only", "AUC"]


@pytest.fixture
def gpu_site(site):
    lungate("export", "--from", site.release().name, "--gpu", "--name", "gpu", "--repository", site.root)
    return site


def test_a_gpu_release_is_fp16_with_gpu_configs_and_the_same_answer(gpu_site, film, screen):
    release = gpu_site.release("gpu")
    for half, full in zip(release.models.files, gpu_site.release().models.files, strict=True):
        assert gpu_site.model_file(half).stat().st_size < 0.6 * gpu_site.model_file(full).stat().st_size
        found = selfcheck.sample(Session(gpu_site.model_file(half))(selfcheck.phantom((1, half.size, half.size))))
        assert max(selfcheck.difference(found[name], full.self_check[name]) for name in found) < 0.02
        assert "KIND_GPU" in (gpu_site.root / half.name / "config.pbtxt").read_text()
    scores = Pipeline.open(LocalBackend(), gpu_site, release).examine(decode(film), Request(film)).scores
    assert scores.probability == pytest.approx(screen(film).scores.probability, abs=0.005)


def test_tensorrt_builds_every_graph_and_plans_are_keyed_and_checked(gpu_site, tmp_path, monkeypatch):
    """The engines are real, but need a GPU to run. So ONNX Runtime answers in their place."""
    need(importlib.util.find_spec("tensorrt_rtx_bindings"), "tensorrt-rtx-cu13-libs and tensorrt-rtx-cu13-bindings")
    import tensorrt_rtx_libs  # noqa: F401, I001 (it loads the libraries that the bindings need)
    import tensorrt_rtx_bindings as tensorrt

    gpu_site.manifest_file(gpu_site.release().name).unlink()
    models, sources, build = gpu_site.release("gpu").models.files, {}, plans.build

    def remember(module, graph, size):
        if graph not in sources.values():
            sources[build(module, graph, size)] = graph
        return next(plan for plan in sources if sources[plan] == graph)

    monkeypatch.setattr(plans, "build", remember)
    gpu, out = plans.Gpu(tensorrt, "Some GPU", lambda plan, image: Session(sources[plan])(image)), tmp_path / "plans"
    assert len(plans.derive(gpu_site, out, gpu)) == len(models)
    assert plans.derive(gpu_site, out, gpu) == []
    assert len(plans.derive(gpu_site, out, replace(gpu, name="Another GPU"))) == len(models)
    for model in models:
        assert (out / f"cache/{model.sha256}-Some_GPU-{tensorrt.__version__}.plan").stat().st_size > 10_000
        assert triton_config.read(out / "models" / model.name).platform == "tensorrt_plan"
    wrong = replace(gpu, name="Faulty GPU", run=lambda plan, image: gpu.run(plan, -image))
    with pytest.raises(ReleaseError, match="self-check"):
        plans.derive(gpu_site, out, wrong)
    assert not list(out.glob("cache/*Faulty*"))
