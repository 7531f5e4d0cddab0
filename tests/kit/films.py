"""Real films from the test data, and releases that differ from the starter."""

import csv
import hashlib
from pathlib import Path

import cv2
import onnx

from lungate.files import write_atomically
from lungate.releases.publishing import publish, stage
from lungate.releases.repository import Repository
from lungate_training.data.films import split_of


def rows(data, split="test", table="manifest.csv"):
    """Of the manifest, with whole paths, in an order that mixes the sources."""
    with (data / "cxr" / table).open() as file:
        found = [row for row in csv.DictReader(file) if row["patient"] and split in (split_of(row["patient"]), "all")]
    for row in found:
        row["path"], row["mask"] = (row[name] and str(data / "cxr" / row[name]) for name in ("path", "mask"))
    return sorted(found, key=lambda row: hashlib.sha256(Path(row["path"]).name.encode()).digest())


def pixels(row):
    return cv2.imread(row["path"], cv2.IMREAD_GRAYSCALE)


def write_manifest(path, chosen):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(chosen[0]))
        writer.writeheader()
        writer.writerows(chosen)
    return path


def add_release(site, name, scratch, *, nudge=0.5):
    """The live release with other weights in its model of opacity, as a new version of that model."""
    live, home = site.release(), Repository(scratch / name)
    first = live.models[1]
    graph = onnx.load(site.model_file(first))
    for bias in graph.graph.initializer:
        if bias.name in ("finding.1.bias", "cause.1.bias"):
            bias.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(bias) + nudge, bias.name))

    def copy(model):
        if model is first:
            return stage(home, model.model_copy(update={"self_check": {}}), graph.SerializeToString())
        return stage(home, model, site.model_file(model).read_bytes())

    return publish(home, live.derived(name, models=tuple(map(copy, live.models))), site)


def deploy_by_hand(site, deployment):
    """Past the commands' checks, and their log."""
    write_atomically(site.deployment_file, deployment.model_dump_json().encode())


def with_class_head(release, name, **changes):
    """A new release, with some of what was fitted for its classes changed. `threshold` is the calibration's."""
    classes = release.heads.classes
    if "threshold" in changes:
        changes["calibration"] = classes.calibration.model_copy(update={"threshold": changes.pop("threshold")})
    return release.derived(name, heads=release.heads.model_copy(update={"classes": classes.model_copy(update=changes)}))
