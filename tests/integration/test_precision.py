"""int8, fp16 and TensorRT, as far as they can be checked with no GPU."""

import importlib.util
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import onnx
import onnxruntime
import pytest

from lungate.errors import ReleaseError
from lungate.imaging.decode import decode
from lungate.inference import selfcheck
from lungate.inference.local import LocalBackend, Session
from lungate.pipeline.preprocess import model_input
from lungate.pipeline.screening import Pipeline
from lungate.releases import triton_config
from lungate.releases.publishing import publish, stage
from lungate.releases.repository import Repository
from lungate.results.film import Request
from lungate_export.optimise import plans
from lungate_export.optimise.agreement import shortfalls
from lungate_export.optimise.quantiser import quantise
from lungate_gateway.grpc.describe import describe
from lungate_training.data.films import load_films
from lungate_training.evaluation.cases import screen_films
from tests.kit import films
from tests.kit.needs import need
from tests.kit.processes import lungate


def test_int8_is_the_same_in_any_batch_and_cannot_overflow(site):
    model, rng = site.release().models[1], np.random.default_rng(0)
    images = np.tanh(selfcheck.phantom(model.input.shape) + rng.normal(0, 0.2, (4, *model.input.shape))).astype(
        np.float32
    )
    graph = quantise(site.model_file(model), list(images))
    session = onnxruntime.InferenceSession(graph)
    together = session.run(["extent"], {"image": images * np.float32([1, 1, 1, 9])[:, None, None, None]})[0]
    np.testing.assert_allclose(session.run(["extent"], {"image": images[:1]})[0], together[:1], atol=1e-5)
    weights = [onnx.numpy_helper.to_array(tensor) for tensor in onnx.load_from_string(graph).graph.initializer]
    # Without VNNI, two products of an activation and a weight are summed in 16 bits.
    assert 2 * 255 * max(np.abs(each.astype(int)).max() for each in weights if each.dtype == np.int8) < 2**15


def test_changed_decisions_and_a_lower_auc_are_shortfalls(data, pipeline, tmp_path):
    rows = films.rows(data, "validation")
    chosen = load_films(
        films.write_manifest(
            tmp_path / "m.csv",
            [row for row in rows if row["label"] == "covid"][:10]
            + [row for row in rows if row["label"] != "covid"][:20],
        )
    )
    given = pipeline.release.heads.classes.given_opacity
    backwards = given.model_copy(update={"opacity": given.opacity.model_copy(update={"slope": -given.opacity.slope})})
    flipped = films.with_class_head(pipeline.release, "bad", given_opacity=backwards)
    good, bad = (screen_films(chosen, each) for each in (pipeline, replace(pipeline, release=flipped)))
    assert list(shortfalls(pipeline.release, good, good)) == []
    assert [fault.split()[0] for fault in shortfalls(pipeline.release, good, bad)] == ["only", "AUC"]


def test_a_gpu_release_prints_no_figures_but_its_own(data, site, tmp_path):
    convert = ["export", "--gpu", "--fp16", "--repository", site.root]
    printed = lungate(*convert, "--name", "unmeasured").stdout
    assert "not measured at this precision" in printed
    assert "auc" not in printed
    assert not describe(site.release("unmeasured")).quality

    rows = [row for row in films.rows(data, "validation") if row["age_group"] != "child"]
    chosen = [row for label in ("covid", "normal") for row in [r for r in rows if r["label"] == label][:8]]
    chosen = [row | {"lung_opacity": int(row["label"] == "covid")} for row in chosen]
    printed = lungate(*convert, "--name", "measured", "--data", films.write_manifest(tmp_path / "m.csv", chosen)).stdout
    assert "Cross-validated on 16 films" in printed
    assert site.release("measured").quality["films"] == 16


def test_a_gpu_release_keeps_its_graphs_and_has_tf32_off_and_fixed_sizes(site):
    lungate("export", "--from", site.release().name, "--gpu", "--name", "gpu", "--repository", site.root)
    original, release = site.release(), site.release("gpu")
    assert [model.sha256 for model in release.models] == [model.sha256 for model in original.models]
    assert (release.quality, release.quality_from) == (original.quality, original.quality_from)
    for model in release.models:
        config = triton_config.read(site.root / model.name)
        (cuda,) = config.optimization.execution_accelerators.gpu_execution_accelerator
        assert (cuda.name, dict(cuda.parameters)) == ("cuda", {"use_tf32": "0"})
        assert 16 <= max(warm_up.batch_size for warm_up in config.model_warmup) <= config.max_batch_size
        assert not config.HasField("dynamic_batching")
        assert "Shape" not in {node.op_type for node in onnx.load(site.model_file(model)).graph.node}


def test_an_int8_release_makes_a_gpu_release_in_floats_with_the_same_answer(site, film, tmp_path):
    home, live = Repository(tmp_path / "int8"), site.release()
    lungs = Pipeline.open(LocalBackend(), site, live).networks.segment(decode(film))[0]
    models = [stage(home, model, site.model_file(model).read_bytes()) for model in live.models]
    graph = quantise(
        site.model_file(live.models[1]), [model_input(live.models[1].input, lungs)], ["finding_logits", "cause"]
    )
    models[1] = stage(home, models[1].model_copy(update={"precision": "int8", "self_check": {}}), graph)
    small = publish(home, live.derived("small", models=tuple(models)), site)
    lungate("export", "--from", "small", "--gpu", "--name", "gpu", "--repository", site.root)
    release = site.release("gpu")
    assert ({model.precision for model in release.models}, release.quality_from) == ({"fp32"}, "small")
    ours, theirs = (
        Pipeline.open(LocalBackend(), site, each).examine(decode(film), Request(film)) for each in (release, small)
    )
    assert ours.scores.probability == pytest.approx(theirs.scores.probability, abs=0.03)


@pytest.fixture
def gpu_site(site):
    lungate("export", "--from", site.release().name, "--gpu", "--fp16", "--name", "gpu", "--repository", site.root)
    return site


def test_an_fp16_release_is_valid_onnx_with_gpu_configs_and_the_same_answer(gpu_site, film, screen):
    release = gpu_site.release("gpu")
    for half, full in zip(release.models, gpu_site.release().models, strict=True):
        assert gpu_site.model_file(half).stat().st_size < 0.7 * gpu_site.model_file(full).stat().st_size
        found = selfcheck.sample(Session(gpu_site.model_file(half))(selfcheck.phantom(half.input.shape)))
        assert max(selfcheck.difference(found[name], full.self_check[name]) for name in found) < 0.02
        onnx.checker.check_model(gpu_site.model_file(half), full_check=True)
        config = (gpu_site.root / half.name / "config.pbtxt").read_text()
        assert "KIND_GPU" in config
        assert "use_tf32" not in config
    scores = Pipeline.open(LocalBackend(), gpu_site, release).examine(decode(film), Request(film)).scores
    assert scores.probability == pytest.approx(screen(film).scores.probability, abs=0.005)


def test_tensorrt_builds_every_graph_and_plans_are_keyed_and_checked(gpu_site, tmp_path, monkeypatch, caplog):
    """The engines are real, but need a GPU to run. So ONNX Runtime answers in their place."""
    need(importlib.util.find_spec("tensorrt_rtx_bindings"), "tensorrt-rtx-cu13-libs and tensorrt-rtx-cu13-bindings")
    import tensorrt_rtx_libs  # noqa: F401, I001 (it loads the libraries that the bindings need)
    import tensorrt_rtx_bindings as tensorrt

    gpu_site.manifest_file(gpu_site.release().name).unlink()
    models, sources, build = gpu_site.release("gpu").models, {}, plans.build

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
        assert (out / f"cache/{model.sha256}-Some_GPU-{tensorrt.__version__}-2.plan").stat().st_size > 10_000
        assert triton_config.read(out / "models" / model.name).platform == "tensorrt_plan"
    wrong = replace(gpu, name="Faulty GPU", run=lambda plan, image: gpu.run(plan, -image))
    assert plans.derive(gpu_site, out, wrong) == []
    assert caplog.text.count("fails its self-check") == len(models)
    assert not list(out.glob("cache/*Faulty*"))


def test_what_cannot_be_built_stops_no_other_plan_and_pruned_plans_go(site, tmp_path, monkeypatch, caplog):
    """Each plan is the graph itself here, so that no TensorRT is needed."""
    first, out, tried = site.release(), tmp_path / "plans", []
    for name in set(site.names()) - {first.name}:
        site.manifest_file(name).unlink()
    unbuildable, later = (films.add_release(site, name, tmp_path, nudge=n).models[1] for n, name in enumerate("ab", 1))

    def build(_, graph, shape):
        tried.append(graph)
        if graph == site.model_file(unbuildable).read_bytes():
            raise ReleaseError("TensorRT cannot read the graph")
        return graph

    def placed():
        return {(plan.parents[1].name, int(plan.parent.name)) for plan in out.glob("models/*/*/model.plan")}

    monkeypatch.setattr(plans, "build", build)
    gpu = plans.Gpu(SimpleNamespace(__version__="1"), "Some GPU", lambda plan, image: Session(plan)(image))
    of_first = {(model.name, model.version) for model in first.models}
    plans.derive(site, out, gpu)
    assert placed() == {*of_first, (later.name, later.version)}

    site.manifest_file("b").write_text("{")
    plans.derive(site, out, gpu)
    assert (later.name, later.version) in placed()
    site.manifest_file("b").unlink()
    plans.derive(site, out, gpu)
    assert placed() == of_first
    assert len(list(out.glob("cache/*.plan"))) == len(of_first)
    assert (len(tried), caplog.text.count("gets no plan")) == (len(of_first) + 2, 2)


def test_a_plan_that_will_not_load_is_an_error_with_a_message(monkeypatch):
    """TensorRT returns None for one, as it did for plans of its desktop build on an H100."""
    tensorrt, cuda = MagicMock(), MagicMock()
    tensorrt.Runtime().deserialize_cuda_engine.return_value = None
    cuda.cudaGetDeviceProperties.return_value = 0, SimpleNamespace(name=b"GPU", major=9, minor=0)
    monkeypatch.setattr(plans, "import_module", {"tensorrt": tensorrt, "cuda.bindings.runtime": cuda}.get)
    with pytest.raises(ReleaseError, match="cannot load"):
        plans.this_gpu().run(b"plan", selfcheck.phantom((1, 8, 8)))
