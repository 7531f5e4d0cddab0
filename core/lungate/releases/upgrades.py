"""Manifests of earlier formats, rewritten as they are read. The file stays as it is, and so do its answers."""

import hashlib
import json
import math
from importlib.resources import files
from typing import Any

import numpy as np

from lungate.releases.model import Role
from lungate.releases.stored import FilmCounts

Json = dict[str, Any]
_UNCHANGED = ["name", "created", "based_on", "limits", "quality", "reference"]


def upgrade(manifest: Json) -> Json:
    if manifest.get("format", 1) == 1:
        manifest = _from_format_1(manifest)
    return manifest


def _from_format_1(old: Json) -> Json:
    """Format 1 had one segmenter, then classifiers, then RANDGANs, each kind with fixed names for its outputs."""
    models, doubts, anomaly, calibration = old["models"], old["doubts"], old["anomaly"], old["calibration"]
    classes = models["classes"]
    segmenter = {"masks": {"role": Role.LUNG_MASKS}, "gate": {"role": Role.GATE}}
    classifier = {
        "logits": {"role": Role.CLASS_LOGITS, "labels": classes},
        "activation": {"role": Role.ACTIVATION_MAP, "labels": classes},
        "features": {"role": Role.FEATURES},
    }
    described = [_model(models["segmenter"] | {"reads": "film"}, "standard", segmenter)]
    described += [_model(model, "tanh", classifier) for model in models["classifiers"]]
    for label, model in models["randgans"].items():
        outputs = {"score": {"role": Role.ANOMALY_SCORE, "labels": [label]}, "residual": {"role": Role.RESIDUAL_MAP}}
        described.append(_model(model, "tanh", outputs))
    heads = {
        "classes": {
            "names": classes,
            "target": old["target"],
            "lookalike": old.get("lookalike", ""),
            "fusion": old["fusion"],
            "calibration": calibration,
            "disagreement": doubts["disagreement"],
        },
        "anomaly": {
            "distance": {
                "member": anomaly["member"],
                "projection": anomaly["projection"],
                "gaussians": anomaly["clouds"],
                "limit": doubts["distance"],
            },
            "weights": anomaly["weights"],
            "offset": anomaly["offset"],
        },
    }
    unchanged: Json = {key: old[key] for key in _UNCHANGED if key in old}
    unchanged |= {key: models[key] for key in ("preprocessing", "gate_threshold") if key in models}
    return unchanged | {
        "format": 2,
        "site_fitted": _site_fitted(old),
        "ages": doubts["ages"],
        "models": described,
        "heads": heads,
        "fingerprints": _fingerprints(calibration["films"]),
    }


def _model(old: Json, normalisation: str, outputs: Json) -> Json:
    unchanged = {key: value for key, value in old.items() if key not in ("size", "reads")}
    model_input = {"reads": old.get("reads", "lungs"), "size": [old["size"]] * 2, "normalisation": normalisation}
    return unchanged | {"input": model_input, "outputs": outputs, "fingerprints": _fingerprints(old["films"])}


def _site_fitted(old: Json) -> list[str]:
    """Format 1 could lose a site's prevalence and still claim it. One that is not the sample's was the site's own."""
    counts = old["calibration"]["films"].values()
    sample = sum(labels.get(old["target"], 0) for labels in counts) / sum(sum(labels.values()) for labels in counts)
    fitted = set(old.get("site_fitted", ())) - {"prevalence"}
    if not math.isclose(old["calibration"]["prevalence"], sample):
        fitted.add("prevalence")
    return sorted(fitted)


def _fingerprints(counts: FilmCounts) -> list[bytes] | None:
    """Format 1 recorded none. Those of starter-1's models and calibration are kept here, by their counts of films."""
    key = hashlib.sha256(json.dumps(counts, sort_keys=True).encode()).hexdigest()
    with files(__package__).joinpath("starter-1-fingerprints.npz").open("rb") as file, np.load(file) as known:
        if key not in known:
            return None
        return [row.tobytes() for row in known["fingerprints"][known[key]]]
