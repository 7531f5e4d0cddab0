"""Changing releases under traffic."""

import hashlib
import json
import shutil
from contextlib import ExitStack

import numpy as np
import pytest

from lungate.client import Client, Request
from lungate.errors import ReleaseError
from lungate.imaging.decode import decode
from lungate.inference.local import LocalBackend
from lungate.pipeline.screening import Pipeline
from lungate.releases.deployment import Deployment
from lungate.releases.publishing import publish
from lungate.releases.repository import Repository
from tests.kit import films, forms
from tests.kit.load import Load
from tests.kit.processes import Service, lungate, until
from tests.kit.releases import release


def answer_of(site, name, film):
    return Pipeline.open(LocalBackend(), site, site.release(name)).examine(decode(film), Request(film)).scores


@pytest.mark.parametrize("backend", ["in process", "triton"])
def test_twenty_switches_under_load_fail_nothing_and_mix_nothing(backend, site, film, tmp_path, request):
    first = site.release().name
    with ExitStack() as stack:
        flags = (
            ["--triton", stack.enter_context(request.getfixturevalue("start_triton")(site.root)).address]
            if backend == "triton"
            else []
        )
        service = stack.enter_context(Service("serve", "--repository", site.root, *flags))
        client = stack.enter_context(Client(service.address))
        with Load(client.screen, [film], 2) as load:
            films.add_release(site, "second", tmp_path)  # a version that Triton has yet to load
            for command, live in [(["promote", "second"], "second"), (["rollback"], first)] * 10:
                release(site, *command)
                until(lambda live=live: load.failures or load.calls[-1].answer.release == live)
        assert not load.failures
        release(site, "promote", "second")
        with Service("serve", "--repository", site.root, *flags) as newcomer, Client(newcomer.address) as other:
            assert other.screen(film).release == "second"
    expected = {name: answer_of(site, name, film).members[0].logits for name in (first, "second")}
    assert expected[first] != pytest.approx(expected["second"], abs=0.1)
    for call in load.calls:
        assert call.answer.scores.members[0].logits == pytest.approx(expected[call.answer.release], abs=1e-4)


def _edit(file, change):
    change(manifest := json.loads(file.read_text()))
    file.write_text(json.dumps(manifest))


DAMAGE = {
    "checksum": lambda model, manifest: model.write_bytes(model.read_bytes()[:100_000]),
    "is missing": lambda model, manifest: shutil.rmtree(model.parent),
    "self-check": lambda model, manifest: _edit(
        manifest, lambda m: m["models"][1]["self_check"].update(logits=[9] * 4)
    ),
    "another ensemble": lambda model, manifest: _edit(manifest, lambda m: m["models"].pop(2)),
    "is damaged": lambda model, manifest: manifest.write_text(manifest.read_text()[:999]),
    "newer format": lambda model, manifest: _edit(manifest, lambda m: m.update(format=3)),
}


def test_a_bad_release_is_refused_with_traffic_unharmed(site, film, tmp_path):
    live = site.release().name
    with (
        Service("serve", "--repository", site.root) as service,
        Client(service.address) as client,
        Load(client.screen, [film], 1) as load,
    ):
        for number, (cause, damage) in enumerate(DAMAGE.items()):
            bad = films.add_release(site, f"bad-{number}", tmp_path, nudge=number + 1)
            damage(site.model_file(bad.models[1]), site.manifest_file(bad.name))
            assert cause in release(site, "promote", bad.name, status=1)
            films.deploy_by_hand(site, Deployment(live=bad.name))
            until(
                lambda cause=cause: any(
                    cause in line["cause"] for line in service.lines("cannot follow the deployment")
                )
            )
            assert until(lambda: service.metric("lungate_rollout_failed") == 1)
            films.deploy_by_hand(site, Deployment(live=live))
        site.deployment_file.write_text("{")
        until(lambda: "deployment.json is damaged" in service.log)
    assert not load.failures
    assert {call.answer.release for call in load.calls} == {live}


def test_a_missing_member_stops_the_start(site):
    site.model_file(site.release().models[2]).unlink()
    assert (
        "is missing" in lungate("serve", "--repository", site.root, "--port", 0, "--metrics-port", 0, ok=False).stderr
    )


def test_a_config_that_disagrees_with_its_graph_is_not_published(site, tmp_path):
    config = site.root / site.release().models[1].name / "config.pbtxt"
    config.write_text(config.read_text().replace("dims: [2]", "dims: [5]"))
    with pytest.raises(ReleaseError, match="disagrees with the graph"):
        publish(site, site.release(), Repository(tmp_path / "elsewhere"))
    assert not (tmp_path / "elsewhere").exists()


def test_canary_and_shadow(site, tmp_path):
    films.add_release(site, "trial", tmp_path, nudge=8)
    studies = [forms.dicom(forms.sample((200, 200)), StudyInstanceUID=f"1.2.{number // 2}") for number in range(60)]
    with Service("serve", "--repository", site.root) as service, Client(service.address) as client:
        before = client.screen(studies[0])
        release(site, "shadow", "trial")
        until(lambda: service.metric("lungate_release_info", role="shadow"))
        assert client.screen(studies[0]) == before
        until(
            lambda: (
                service.metric("lungate_shadow_total", result="agree")
                + service.metric("lungate_shadow_total", result="disagree")
                == 1
            )
        )
        with Load(client.screen, studies, 12, most=36) as load:
            load.wait()
        assert {call.answer.release for call in load.calls} == {before.release}
        assert service.metric("lungate_shadow_total", result="dropped") > 0

        release(site, "shadow", "--stop")
        release(site, "canary", "trial", "--share", 0.5)
        until(lambda: service.metric("lungate_release_info", role="canary"))
        chosen = [result.release for result in client.screen_many(studies)]
        assert chosen[::2] == chosen[1::2]
        assert 14 <= chosen.count("trial") <= 46
        pictures = [forms.png(forms.sample((200, 200)) + np.uint16(shade)) for shade in range(12)]
        by_hash = [result.release for result in client.screen_many(pictures * 2)]
        assert by_hash[:12] == by_hash[12:]
        assert len(set(by_hash)) == 2
    assert release(site, "promote", "trial") == "live: trial\n"


def test_a_shadows_disagreement_is_traced_to_its_request_with_no_patient_in_the_log(site):
    live = site.release()
    opacity = live.calibrations["lung_opacity"]
    for name, threshold in (("deaf", 1), ("eager", 0)):
        findings = {"lung_opacity": opacity.model_copy(update={"threshold": threshold, "margin": 0})}
        publish(site, live.derived(name, heads=live.heads.model_copy(update={"findings": findings})), site)
    release(site, "promote", "deaf")
    release(site, "shadow", "eager")
    file = forms.dicom(forms.sample(), PatientID="PLANTED", PatientName="PLANTED", StudyInstanceUID="1.2.987654321")
    with Service("serve", "--repository", site.root) as service, Client(service.address) as client:
        until(lambda: service.metric("lungate_release_info", role="shadow"))
        study = client.screen_study([Request(file, id="PLANTED")])
        until(lambda: service.metric("lungate_shadow_total", result="disagree"))
        (line,), (audit,) = service.lines("the shadow disagrees"), service.lines("audit")
        assert "PLANTED" not in service.log
        assert "987654321" not in service.log
    assert line["request_id"] == audit["request_id"] == f"{study.request_id}-1"
    assert (line["image_sha256"], line["release"], line["shadow"]) == (
        hashlib.sha256(file).hexdigest(),
        "deaf",
        "eager",
    )
    assert line["differences"] == {"findings.lung_opacity": {"served": "absent", "shadow": "present"}}


def test_import_list_compare_and_prune(site, tmp_path):
    first, elsewhere = site.release(), Repository(tmp_path / "elsewhere")
    lungate("release", "init", elsewhere.root)
    for name, nudge in (("two", 1), ("three", 2)):
        films.add_release(elsewhere, name, tmp_path, nudge=nudge)
        release(site, "import", elsewhere.manifest_file(name))
    assert "never change" in release(site, "import", elsewhere.manifest_file("two"), status=1)
    assert "no release name" in release(site, "promote", "../elsewhere/two", status=1)
    assert "version 1 -> version 2" in release(site, "compare", "two")
    release(site, "promote", "two")
    assert "being served" in release(site, "prune", "two", status=1)
    assert release(site, "prune", "--keep", 0) == f"Deleted {first.name}\n"
    assert [(row["name"], row["role"]) for row in map(json.loads, release(site, "list", "--json").splitlines())] == [
        ("three", ""),
        ("two", "live"),
    ]
    assert not site.model_file(first.models[1]).exists()
    assert site.model_file(first.segmenter).exists()
    release(site, "prune", "three")
    assert films.add_release(site, "four", tmp_path).models[1].version == 4  # 3 is never used again
    assert "no earlier release" in release(site, "rollback", status=1)
