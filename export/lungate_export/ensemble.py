"""Which models go into a release: the new ones, and those that an existing release lends."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lungate.errors import LungateError, how_to_install
from lungate.releases.fusion import negative_labels
from lungate.releases.manifest import Release
from lungate.releases.model import ModelFile, Role, with_role
from lungate.releases.repository import same_segmenter
from lungate.results.extent import OPACITY
from lungate.tables.labels import class_name
from lungate_export.onnx.imported import read_onnx
from lungate_export.onnx.new_model import NewModel

_USUAL_TARGET = "covid"
_USUAL_LOOKALIKES = {"covid": "pneumonia"}


def read_model(path: Path) -> NewModel:
    if path.suffix.lower() == ".onnx":
        return read_onnx(path)
    try:
        from lungate_export.onnx.from_pytorch import read_run
    except ModuleNotFoundError as error:
        advice = how_to_install("train")
        raise LungateError(f"{path} is no .onnx file, and a trained run needs {error.name}. {advice}") from error
    return read_run(path)


@dataclass(frozen=True)
class Ensemble:
    new: Sequence[NewModel]
    borrowed: Sequence[ModelFile]
    target: str | None
    lookalike: str
    joined: Release | None  # the release whose classifiers stay
    base: Release  # which lends what is borrowed

    @property
    def models(self) -> list[ModelFile]:
        return [*self.borrowed, *(model.entry for model in self.new)]

    @property
    def classes(self) -> tuple[str, ...]:
        """All that any classifier knows. A member's `negative` is no class beside classes that say more."""
        if self.target is None:
            return ()
        known = [set(model.labels(Role.CLASS_LOGITS)) for model in with_role(self.models, Role.CLASS_LOGITS)]
        vague = {self.target, *negative_labels(self.target)}
        detailed = [labels for labels in known if not labels <= vague]
        return tuple(sorted(set[str]().union(*detailed or known[:1])))

    @property
    def findings(self) -> tuple[str, ...]:
        return tuple(sorted(_findings_of(self.models)))

    @property
    def unchanged(self) -> list[str]:
        """The base's conditions that only borrowed models have a part in, and so need no new fit."""
        new = [model.entry for model in self.new]
        if with_role(new, Role.LUNG_MASKS):
            return []
        kept = _findings_of(self.borrowed) - _findings_of(new)
        if self.joined and (classes := self.joined.heads.classes) and self.target == classes.target:
            opacity_changed = classes.given_opacity is not None and OPACITY not in kept
            if not with_role(new, Role.CLASS_LOGITS) and not opacity_changed:
                kept.add(classes.target)
        return [name for name in self.base.calibrations if name in kept]


def choose_ensemble(new: Sequence[NewModel], base: Release, target_class: str | None, *, join: bool) -> Ensemble:
    """`base` lends its segmenter, opacity and anomaly models where none is new, and with `join` all its others."""
    entries = [model.entry for model in new]
    borrowed = []
    for model in base.models:
        if Role.LUNG_MASKS in model.roles:
            wanted = not with_role(entries, Role.LUNG_MASKS)
        elif Role.ANOMALY_SCORE in model.roles:
            wanted = not with_role(entries, Role.ANOMALY_SCORE)
        else:
            wanted = join
        if wanted:
            borrowed.append(model)
    if len(with_role(entries, Role.LUNG_MASKS)) > 1 or not any(model.is_classifier for model in borrowed + entries):
        raise LungateError("a release needs at most one segmenter, and classifiers: name some, or use --join")

    target = _target([*borrowed, *entries], target_class, base.target if join else None)
    if target and not join and not with_role(entries, Role.LUNG_MASKS) and OPACITY not in _findings_of(entries):
        borrowed += map(_for_opacity_alone, with_role(base.models, Role.EXTENT))
    if any(target in model.labels(Role.ANOMALY_SCORE) for model in borrowed):  # then the target is nothing new to them
        borrowed = [model for model in borrowed if Role.ANOMALY_SCORE not in model.roles]
    learned = [label for model in entries for label in model.labels(Role.ANOMALY_SCORE)]
    if target in learned or len(set(learned)) < len(learned):
        raise LungateError(f"each anomaly model must learn a class of its own, and none may learn {target}")
    _check_crops(new, base)

    lookalikes = dict(_USUAL_LOOKALIKES)
    if join and base.heads.classes and base.heads.classes.lookalike:
        lookalikes[base.heads.classes.target] = base.heads.classes.lookalike
    for new_model in new:
        lookalikes |= new_model.lookalikes
    ensemble = Ensemble(new, borrowed, target, lookalikes.get(target or "", ""), base if join else None, base)
    _check_findings(ensemble)
    return ensemble


def _findings_of(models: Sequence[ModelFile]) -> set[str]:
    return {name for model in models for name in model.labels(Role.FINDING_LOGITS)}


def _for_opacity_alone(model: ModelFile) -> ModelFile:
    """The same graph, with no say in the new classifiers' target or in the anomaly score."""
    unused = Role.CLASS_LOGITS, Role.FEATURES
    return model.model_copy(
        update={"outputs": {name: each for name, each in model.outputs.items() if each.role not in unused}}
    )


def _target(models: Sequence[ModelFile], asked: str | None, joined: str | None) -> str | None:
    members = with_role(models, Role.CLASS_LOGITS)
    if not members:
        if asked:
            raise LungateError("--target-class is for models with classes, and these have only findings")
        return None
    target = class_name(asked) if asked else joined or _USUAL_TARGET
    for member in members:
        classes = member.labels(Role.CLASS_LOGITS)
        if target not in classes:
            raise LungateError(
                f"the classes of {member.name} are {', '.join(classes)}, without {target}: "
                "name one that every classifier has with --target-class"
            )
    return target


def _check_crops(new: Sequence[NewModel], base: Release) -> None:
    segmenters = [model for model in new if Role.LUNG_MASKS in model.entry.roles]
    segmenter = segmenters[0].entry if segmenters else base.segmenter
    checksums = [segmenter.sha256]
    if segmenter.provenance:  # a run may have learned behind the graph, or behind the checkpoint that it came from
        checksums.append(segmenter.provenance.source_checksum)
    for model in new:
        if (
            model.entry.input.crops
            and model.segmenter_checksum
            and not any(same_segmenter(model.segmenter_checksum, checksum) for checksum in checksums)
        ):
            ours = segmenters[0].path if segmenters else f"that of {base.name}"
            raise LungateError(f"{model.path} learned from another segmenter's lungs than {ours}")


def _check_findings(ensemble: Ensemble) -> None:
    names = [class_name(name) for name in ensemble.findings]
    if twice := sorted(name for name in ensemble.findings if names.count(class_name(name)) > 1):
        raise LungateError(f"the models spell one finding in several ways: {', '.join(twice)}")
    if ensemble.target in names:
        raise LungateError(f"{ensemble.target} cannot be both the target class and a finding")
