"""A release: the unit of deployment. One immutable manifest pins the models and all that was fitted on top."""

from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from lungate.releases.anomaly import AnomalyHead
from lungate.releases.calibration import Calibration
from lungate.releases.fusion import ClassHead
from lungate.releases.model import ModelFile, Role, with_role
from lungate.releases.provenance import code_version
from lungate.releases.reference import Reference
from lungate.releases.stored import Fingerprints, Name, Stored
from lungate.results.extent import OPACITY

FORMAT = 2
GATE_THRESHOLD = 0.5
LEAST_AUC = 0.65  # under this, a score is of no use for screening
ENOUGH_PATIENTS = 20  # on either side. With fewer, one patient moves the threshold's sensitivity by over 5 points.
SiteFitted = Literal["calibration", "prevalence", "reference"]


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


class Heads(Stored):
    """What was fitted for each head of `pipeline.heads`. Another head may keep its own numbers here, under its name."""

    model_config = ConfigDict(extra="allow")

    classes: ClassHead | None = None
    findings: dict[str, Calibration | None] = Field(default_factory=dict)  # None had too few positives to calibrate
    anomaly: AnomalyHead | None = None


class Release(Stored):
    format: Literal[2] = 2
    name: Name
    created: datetime = Field(default_factory=now)
    code_version: str = ""  # of the Lungate that made it, if that was recorded
    based_on: str = ""  # the release that this one was made from
    site_fitted: tuple[SiteFitted, ...] = ()
    limits: tuple[str, ...] = ()
    # Cross-validated figures: the target's, such as `auc`, and each finding's, such as `effusion.auc`.
    quality: dict[str, float] = Field(default_factory=dict)
    quality_from: str = ""  # set if those were measured on another release's graphs, of another precision
    ages: tuple[float, float]  # the youngest and the oldest patient that it is for
    preprocessing: Literal[1] = 1  # see `pipeline.preprocess.VERSION`
    gate_threshold: float = Field(GATE_THRESHOLD, gt=0, lt=1)
    models: tuple[ModelFile, ...]
    heads: Heads
    reference: Reference = Field(default_factory=Reference)
    fingerprints: Fingerprints | None  # of the films that the heads were fitted on, or None if they were not recorded

    @model_validator(mode="after")
    def _has_a_segmenter_and_a_classifier(self) -> Self:
        segmenters = with_role(self.models, Role.LUNG_MASKS)
        if len(segmenters) != 1 or Role.GATE not in segmenters[0].roles:
            raise ValueError("a release needs exactly one model with lung masks, which must also give the gate")
        if not (self.heads.classes or self.heads.findings):
            raise ValueError("a release needs classes or findings")
        return self

    @model_validator(mode="after")
    def _heads_fit_the_models(self) -> Self:
        if classes := self.heads.classes:
            count, members = len(classes.names), len(with_role(self.models, Role.CLASS_LOGITS))
            if classes.target not in classes.names or classes.target in self.heads.findings:
                raise ValueError("the target must be one of the classes, and none of the findings")
            if classes.fusion.weights.shape != (members, count, count) or classes.fusion.bias.shape != (count,):
                raise ValueError("the fusion weights are for another ensemble")
            if (given := classes.given_opacity) and (
                given.weights.shape != (members,) or OPACITY not in self.heads.findings
            ):
                raise ValueError("the weights given opacity are for another ensemble")
        if set(self.heads.findings) != {name for model in self.models for name in model.labels(Role.FINDING_LOGITS)}:
            raise ValueError("the findings are those of another ensemble")
        if anomaly := self.heads.anomaly:
            with_features = range(len(with_role(self.models, Role.FEATURES)))
            if any(each and each.member not in with_features for each in (anomaly.distance, anomaly.familiarity)):
                raise ValueError("the feature distance is for another ensemble")
            if not with_role(self.models, Role.ANOMALY_SCORE):
                raise ValueError("the anomaly score is for another ensemble")
        return self

    @property
    def segmenter(self) -> ModelFile:
        return with_role(self.models, Role.LUNG_MASKS)[0]

    @property
    def target(self) -> str | None:
        return self.heads.classes.target if self.heads.classes else None

    @property
    def calibrations(self) -> dict[str, Calibration]:
        """For each condition that it decides on: the target class first, and then the findings."""
        target = {classes.target: classes.calibration} if (classes := self.heads.classes) else {}
        return target | {name: calibration for name, calibration in self.heads.findings.items() if calibration}

    @property
    def gives_extent(self) -> bool:
        """An extent needs a decision on whether there is any opacity, and so a calibration."""
        return bool(with_role(self.models, Role.EXTENT)) and OPACITY in self.calibrations

    @property
    def tells_target_apart(self) -> bool:
        """Whether it has a target, and its own figures show that it can tell that from any class that looks like it."""
        classes = self.heads.classes
        if classes is None:
            return False
        if not classes.lookalike:
            return True
        quality = self.quality_of(classes.target)
        return (
            quality.get("lookalike_patients_beside_positives", 0) >= ENOUGH_PATIENTS
            and quality.get("lookalike_auc_inside_sources_low", 0) >= 0.8
            and quality.get("lookalike_flagged", 1) <= 0.3
        )

    def quality_of(self, condition: str) -> dict[str, float]:
        """The figures of the target, or of one finding."""
        wanted = "" if condition == self.target else condition
        keys = {key: key.rpartition(".") for key in self.quality}
        return {figure: self.quality[key] for key, (owner, _, figure) in keys.items() if owner == wanted}

    def derived(self, name: str, /, *site_fitted: SiteFitted, **changes: Any) -> Self:
        """A new release from this one. `site_fitted` names what a site made its own."""
        lineage = {
            "name": name,
            "based_on": self.name,
            "created": now(),
            "code_version": code_version(),
            "site_fitted": tuple(sorted({*self.site_fitted, *site_fitted})),
        }
        return self.model_copy(update=changes | lineage)
