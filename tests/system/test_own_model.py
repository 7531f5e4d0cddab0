"""Models that Lungate did not train, from `torch.onnx.export` to an audit, a canary and a real Triton."""

import csv
import json
import re
import sys

import cv2
import numpy as np
import pytest
import timm
import torch
from sklearn.linear_model import RidgeClassifier

from lungate import PictureKind, Request, Screener
from lungate.client import Client
from lungate.releases.publishing import publish
from lungate.releases.repository import Repository
from tests.kit import films, forms, graphs
from tests.kit.processes import Service, lungate, run, until

SIZE = 112
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
NORMALISATION = f"mean = {MEAN.tolist()}\nstd = {STD.tolist()}\n"


def own_input(pixels):
    """As its makers would feed it."""
    pixels = cv2.resize(pixels, (SIZE, SIZE), interpolation=cv2.INTER_AREA)
    return torch.tensor((pixels / 255 - MEAN[:, None, None]) / STD[:, None, None], dtype=torch.float32)


@torch.no_grad()
def fitted(rows, targets):
    """A timm network with random features, under a last layer that is fitted to the training rows."""
    torch.manual_seed(0)
    model = timm.create_model("test_resnet", num_classes=targets.shape[1]).eval()
    training = np.array([row["split"] == "train" for row in rows])
    images = torch.stack([own_input(films.pixels(row)) for row in rows if row["split"] == "train"])
    features = model.forward_head(model.forward_features(images), pre_logits=True).numpy()
    scale = features.std(0) + 1e-3
    for output, column in enumerate(targets[training].T):
        if column.any():
            ridge = RidgeClassifier(30).fit(features / scale, column)
            model.fc.weight[output] = torch.tensor(ridge.coef_.ravel() / scale)
            model.fc.bias[output] = ridge.intercept_.item()
    return model


def in_three_splits(rows):
    patients = list({row["patient"]: row for row in rows}.values())
    return [row | {"split": ("train", "validation", "test")[number % 3]} for number, row in enumerate(patients)]


def audit(site, name, manifest):
    out = manifest.with_name(f"{name}.html")
    lungate("audit", "--data", manifest, "--repository", site.root, "--release", name, "--out", out, "--mistakes", 1)
    return json.loads(out.with_suffix(".json").read_text())


def as_canary_on_triton(start_triton, site, name, file):
    lungate("release", "canary", name, "--share", 1, "--repository", site.root)
    with (
        start_triton(site.root) as triton,
        Service("serve", "--repository", site.root, "--triton", triton.address) as service,
        Client(service.address) as client,
    ):
        until(lambda: service.metric("lungate_release_info", role="canary"), 90)
        return client.screen(Request(file, pictures=tuple(PictureKind)))


def test_a_timm_classifier_alone_and_joined(data, site, start_triton, tmp_path):
    adults = [row for row in films.rows(data) if row["age_group"] != "child"]
    rows = [row for label in ("covid", "normal") for row in [each for each in adults if each["label"] == label][:70]]
    rows = in_three_splits(rows)
    manifest = films.write_manifest(tmp_path / "films.csv", rows)
    covid = np.array([row["label"] == "covid" for row in rows])
    model = fitted(rows, np.stack([~covid, covid], 1))
    torch.onnx.export(model, (torch.zeros(1, 3, SIZE, SIZE),), tmp_path / "mine.onnx", verbose=False)
    (tmp_path / "mine.toml").write_text(f'classes = ["negative", "covid"]\nreads = "film"\n{NORMALISATION}')

    export = ["export", tmp_path / "mine.onnx", "--data", manifest, "--repository", site.root]
    done = run(sys.executable, "-X", "importtime", "-m", "lungate", *export, "--name", "mine")
    assert not re.search(r"\| +torch$", done.stderr, re.MULTILINE)
    assert site.release("mine").calibrations["covid"].prevalence == site.release().calibrations["covid"].prevalence
    found = audit(site, "mine", manifest)
    assert found["films"] == sum(row["split"] == "test" for row in rows)
    assert found["all"]["auc"]["value"] > 0.6
    assert "cannot tell COVID-19 from other pneumonia" in found["limits"][0]

    pixels = forms.eight_bit(forms.sample((SIZE, SIZE))) // 4 * 3 + 20  # so that a stretch of contrast would show
    own = dict(zip(("negative", "covid"), model(own_input(pixels)[None])[0].tolist(), strict=True))
    served = as_canary_on_triton(start_triton, site, "mine", forms.png(pixels))
    assert (served.release, served.scores.members[0].logits) == ("mine", pytest.approx(own, abs=1e-3))
    assert served.pictures.keys() == set(PictureKind)
    assert served.extent  # which the starter gave, and so must not be lost
    lungate("release", "promote", "mine", "--repository", site.root)
    with Screener(site.root) as screener:
        assert screener.screen(pixels).scores.members[0].logits == pytest.approx(own, abs=1e-3)
        assert screener.screen(min((data / "not_frontal/hand").iterdir())).outcome == "not_screened"

    lungate(*export, "--name", "joined", "--join")
    with Screener(site.root, "joined") as screener:
        joined = screener.screen(pixels, pictures=["activation"])
    assert [member.name for member in joined.scores.members] == ["opacity", "classifier", "mine"]
    assert joined.scores.members[-1].logits == pytest.approx(own, abs=1e-3)
    assert (set(joined.scores.probabilities), set(joined.pictures)) == (
        {"covid", "normal", "other", "pneumonia"},
        {"activation"},
    )


def test_fourteen_findings_alone_and_joined(data, site, start_triton, film, screen, tmp_path):
    with (data / "cxr/findings.csv").open() as file:
        columns = {str(data / "cxr" / row.pop("path")): row for row in csv.DictReader(file)}
    names = list(next(iter(columns.values())))
    rows = [{"path": row["path"], "patient": row["patient"]} for row in films.rows(data) if row["path"] in columns]
    rows = in_three_splits([row | columns[row["path"]] for row in rows])
    manifest = films.write_manifest(tmp_path / "films.csv", rows)
    model = torch.nn.Sequential(
        fitted(rows, np.array([[row[n] == "1" for n in names] for row in rows])), torch.nn.Sigmoid()
    )
    free = [{0: torch.export.Dim("batch")}]
    example = (torch.zeros(2, 3, SIZE, SIZE),)
    torch.onnx.export(model.eval(), example, tmp_path / "nih.onnx", dynamic_shapes=free, verbose=False)
    (tmp_path / "nih.toml").write_text(f"findings = {json.dumps(names)}\n{NORMALISATION}")

    export = ["export", tmp_path / "nih.onnx", "--data", manifest, "--repository", site.root]
    lungate(*export, "--name", "alone", "--prevalence", "effusion=0.02")
    assert site.release("alone").calibrations["Effusion"].prevalence == 0.02
    found = audit(site, "alone", manifest)
    assert found["findings"]["Effusion"]["all"]["positives"] == sum(
        row["Effusion"] == "1" for row in rows if row["split"] == "test"
    )
    assert "lungs_blanked" in found["findings"]["Effusion"]["shortcuts"]
    refused = lungate("release", "canary", "alone", "--repository", site.root, ok=False)
    assert "screens for findings alone" in refused.stderr

    lungate(*export, "--name", "joined", "--join")
    served = as_canary_on_triton(start_triton, site, "joined", film)
    assert served.scores.probability == pytest.approx(screen(film).scores.probability, abs=1e-3)
    with Screener(site.root, "joined") as screener:
        here = screener.screen(film)
    assert list(served.findings) == sorted([*names, "lung_opacity"])
    for name, finding in served.findings.items():
        assert (finding.probability, finding.decision) == (
            pytest.approx(here.findings[name].probability, abs=1e-3),
            here.findings[name].decision,
        )


def test_a_segmenter_and_one_model_are_enough(data, film, tmp_path):
    """The starter's anomaly models know pneumonia, so they are not lent to a release whose target it is."""
    rows = in_three_splits([row for row in films.rows(data) if row["source"] == "nih_rsna"][:90])
    model = graphs.save(tmp_path / "m.onnx", graphs.linear(), 'classes = ["negative", "pneumonia"]\nreads = "lungs"')
    options = ["--data", films.write_manifest(tmp_path / "films.csv", rows), "--repository", tmp_path / "site"]
    lungate("export", model, *options, "--name", "ours", "--target-class", "Pneumonia")
    ours = Repository(tmp_path / "site")
    segmenter, opacity, own = ours.release().models
    assert (segmenter.name, opacity.name, own.name) == ("segmenter", "opacity", "m")
    heads = ours.release().heads.model_copy(update={"findings": {}})
    publish(ours, ours.release().derived("least", models=(segmenter, own), heads=heads), ours)
    with Screener(ours.root, "least") as screener:
        result = screener.screen(film, pictures=PictureKind)
    assert (result.scores.target, result.scores.anomaly_score) == ("pneumonia", None)
    assert result.pictures.keys() == {"mask", "overlay", "preview"}
