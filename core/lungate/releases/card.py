"""A release's model card, in Markdown. It says only what the manifest holds, and says where that holds nothing."""

import json
import re
from collections.abc import Iterable, Sequence

from lungate.releases.manifest import Release
from lungate.releases.model import ModelFile
from lungate.releases.provenance import Training
from lungate.releases.stored import FilmCounts
from lungate.results.wording import label
from lungate.terminal import printable

NOT_RECORDED = "not recorded"
_READS = {"film": "the whole film", "lungs": "the lungs", "lung_box": "the box around the lungs"}
_FIGURES = {
    "auc": "AUC",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "calibration_error": "Calibration error",
}


def model_card(release: Release) -> str:
    blocks = [*_overview(release), *_decisions(release), *_figures(release), "## Models"]
    for model in release.models:
        blocks += _model(model, release)
    return "\n\n".join(blocks) + "\n"


def _overview(release: Release) -> list[str]:
    conditions = [release.target, *release.heads.findings] if release.target else list(release.heads.findings)
    *others, last = (_text(label(name)) for name in conditions)
    screens_for = f"{', '.join(others)} and {last}" if others else last
    youngest, oldest = release.ages
    facts = {
        "Made": f"{release.created:%Y-%m-%d %H:%M %Z}",
        "Code version": _code(release.code_version),
    }
    if release.based_on:
        facts["Based on"] = _text(release.based_on)
    if release.site_fitted:
        facts["Fitted at a site"] = ", ".join(release.site_fitted)
    return [
        f"# Model card: {_text(release.name)}",
        f"This release screens frontal chest films of patients aged {youngest:g} to {oldest:g} for "
        f"{screens_for}. It is for research, and is not a medical device.",
        _list(facts),
        "## Limits",
        "\n".join(f"- {_text(limit)}" for limit in release.limits) or f"Its limits are {NOT_RECORDED}.",
    ]


def _decisions(release: Release) -> list[str]:
    rows = [
        [_text(label(name)), f"{each.threshold:.3g}", f"{each.prevalence:.3g}", f"{each.target_sensitivity:.3g}"]
        for name, each in release.calibrations.items()
    ]
    blocks = [
        "## Calibration",
        "A film is flagged when its probability reaches the threshold. The probabilities assume the prevalence.",
        _table(["Condition", "Threshold", "Prevalence", "Sensitivity aimed at"], rows),
    ]
    for name, calibration in release.calibrations.items():
        blocks += [f"The calibration of {_text(label(name))} was fitted on these films:", _films(calibration.films)]
    if release.fingerprints is None:
        blocks.append(f"Which films they were is {NOT_RECORDED}.")
    return blocks


def _figures(release: Release) -> list[str]:
    rows = []
    for name in release.calibrations:
        quality = release.quality_of(name)
        counts = [f"{quality[key]:.0f}" if key in quality else NOT_RECORDED for key in ("films", "positives")]
        rows.append([_text(label(name)), *counts, *(_estimate(quality, figure) for figure in _FIGURES)])
    blocks = [
        "## Figures",
        "These are cross-validated by patient on the films of the calibration, with 95% intervals. They are no test on "
        "other films: `lungate audit` makes that.",
        _table(["Condition", "Films", "Positive", *_FIGURES.values()], rows),
    ]
    classes = release.heads.classes
    if classes and "lookalike_flagged" in release.quality:
        flagged = _estimate(release.quality, "lookalike_flagged")
        lookalike, target = _text(label(classes.lookalike)), _text(label(classes.target))
        blocks.append(f"Of the films with other {lookalike}, a share of {flagged} was flagged for {target}.")
    if release.quality_from:
        blocks.append(f"They were measured on {_text(release.quality_from)}, whose graphs have another precision.")
    return blocks


def _estimate(quality: dict[str, float], figure: str) -> str:
    if figure not in quality:
        return NOT_RECORDED
    if f"{figure}_low" not in quality:
        return f"{quality[figure]:.3f}"
    return f"{quality[figure]:.3f} ({quality[f'{figure}_low']:.3f} to {quality[f'{figure}_high']:.3f})"


def _model(model: ModelFile, release: Release) -> list[str]:
    rows, columns = model.input.size
    facts = {
        "Reads": f"{_READS[model.input.reads]}, at {rows} x {columns} pixels",
        "Gives": ", ".join(_code(output.role) for output in model.outputs.values()),
        "Precision": model.precision,
        "Checksum": _code(model.sha256),
        "Exported from": _code(model.provenance.source_checksum if model.provenance else ""),
    }
    training = model.provenance.training if model.provenance else None
    if training:
        facts |= _training(training, release)
    else:
        facts |= dict.fromkeys(["Recipe", "Seed", "Data digest", "Code version"], NOT_RECORDED)
    blocks = [f"### {_text(model.name)}", _list(facts)]
    if model.provenance and not training:
        blocks.append("Lungate did not train it, so any films below are those that its maker declared.")
    blocks += ["It learned from these films:", _films(model.films)] if model.films else []
    if model.fingerprints is None or not model.films:
        blocks.append(f"Which films it learned from is {NOT_RECORDED}.")
    if training:
        blocks += ["Its recipe was:", f"```json\n{json.dumps(training.recipe, indent=2)}\n```"]
    return blocks


def _training(training: Training, release: Release) -> dict[str, str]:
    facts = {
        "Recipe": _code(str(training.recipe["name"])),
        "Seed": str(training.seed),
        "Data digest": _code(training.data_digest),
        "Code version": ", then ".join(map(_code, training.code_versions)),
        "Processes": str(training.processes),
    }
    if training.segmenter_checksum:
        facts["Lungs found by"] = _other_model(training.segmenter_checksum, release)
    if training.init_checksum:
        facts["Started from"] = _other_model(training.init_checksum, release)
    if training.teacher_checksums:
        facts["Taught by"] = ", ".join(_other_model(each, release) for each in training.teacher_checksums)
    return facts


def _other_model(checksum: str, release: Release) -> str:
    for model in release.models:
        if checksum == model.sha256 or (model.provenance and checksum == model.provenance.source_checksum):
            return f"{_code(checksum)}, which is this release's {_text(model.name)}"
    return _code(checksum)


def _films(counts: FilmCounts) -> str:
    labels = sorted({name for by_label in counts.values() for name in by_label})
    rows = [[_text(source), *(str(counts[source].get(name, 0)) for name in labels)] for source in sorted(counts)]
    return _table(["Source", *(_text(name) or "No label" for name in labels)], rows)


def _list(facts: dict[str, str]) -> str:
    return "\n".join(f"- **{name}:** {value}" for name, value in facts.items())


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))


def _text(text: str) -> str:
    """Sources and labels are a user's own, and must not become markup. An underscore inside a word cannot."""
    return re.sub(r"[\\`*\[\]<>|&~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))


def _code(text: str) -> str:
    return f"`{printable(text).replace('`', '?')}`" if text else NOT_RECORDED
