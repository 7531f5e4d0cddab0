"""Heads, and the words for what they answer."""

import sys

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from lungate import wire
from lungate.errors import ReleaseError
from lungate.pipeline import heads, scoring
from lungate.pipeline.networks import Tensor
from lungate.releases.calibration import Calibration
from lungate.releases.manifest import Heads, Release
from lungate.releases.model import Input, ModelFile, Output
from lungate.results.notices import NoticeCode
from lungate.results.wording import notice
from lungate.v1 import screening_pb2 as pb

FINDINGS = ("Effusion", "Hernia", "Pleural_Thickening")
HEART_HEAD = """
from lungate.pipeline.heads import Answer
from lungate.pipeline.networks import having

ROLES = ("heart_width",)


def answer(release, tensors):
    widths = having(tensors, "heart_width")
    return Answer({"heart_width": float(widths[0].values[0])} if widths else {})
"""


def release_with(**outputs):
    """One graph that gives the lungs, the gate, three findings and any more outputs."""
    outputs |= {"masks": Output(role="lung_masks"), "gate": Output(role="gate")}
    outputs["logits"] = Output(role="finding_logits", labels=FINDINGS)
    reads = Input(reads="film", size=(32, 32), normalisation="standard")
    model = ModelFile(name="all", version=1, sha256="", input=reads, outputs=outputs, films={}, fingerprints=())
    plain = Calibration(slope=1, intercept=0, prevalence=0.1, threshold=0.5, target_sensitivity=0.9, films={})
    findings = {"Effusion": plain, "Hernia": None, "Pleural_Thickening": plain.model_copy(update={"threshold": 0.1})}
    return Release(name="r", ages=(18, 120), models=[model], heads=Heads(findings=findings), fingerprints=())


def answer(release, logits, *more, notices=()):
    return scoring.score(
        release, [Tensor(release.models[0], "finding_logits", FINDINGS, np.array(logits)), *more], notices
    )


def test_each_finding_has_its_own_threshold_and_an_uncalibrated_one_decides_nothing():
    result = answer(release_with(), [-1.0, 9, -1])
    assert [finding.decision for finding in result.findings.values()] == ["absent", "indeterminate", "present"]
    assert (result.scores.decision, result.scores.target, result.scores.covid_probability) == ("suspected", None, None)
    assert result.summary == "Flagged for pleural thickening."
    assert answer(release_with(), [-9.0, 9, -9]).summary == "No finding flagged."
    assert wire.result_from_wire(wire.result_to_wire(result)) == result


def test_a_doubt_leaves_no_finding_firm_and_a_warning_does():
    doubted = answer(release_with(), [9.0, 9, -9], notices=[notice(NoticeCode.UNLIKE_TRAINING_FILMS)])
    assert {finding.decision for finding in doubted.findings.values()} == {"indeterminate"}
    assert doubted.as_json()["notices"] == [{"code": "unlike_training_films", "text": doubted.scores.doubts[0]}]
    warned = answer(release_with(), [9.0, 9, -9], notices=[notice(NoticeCode.INVERTED)])
    assert (warned.findings["Effusion"].decision, len(warned.warnings)) == ("present", 1)


@pytest.fixture
def with_heart_width(tmp_path, monkeypatch):
    """Adds one module to the heads, and one field to the proto."""

    def add():
        (tmp_path / "heart.py").write_text(HEART_HEAD)
        monkeypatch.setattr(heads, "__path__", [*heads.__path__, str(tmp_path)])
        scoring.all_heads.cache_clear()
        proto, pool = descriptor_pb2.FileDescriptorProto(), descriptor_pool.DescriptorPool()
        pb.DESCRIPTOR.CopyToProto(proto)
        response = next(message for message in proto.message_type if message.name == "ScreenResponse")
        response.field.add(name="heart_width", number=999, type="TYPE_DOUBLE", label="LABEL_OPTIONAL")
        types = pool.AddSerializedFile(proto.SerializeToString()).message_types_by_name
        for name in ("ScreenResponse", "Notice", "Picture"):
            monkeypatch.setattr(pb, name, message_factory.GetMessageClass(types[name]))

    yield add
    scoring.all_heads.cache_clear()
    sys.modules.pop(f"{heads.__name__}.heart", None)


def test_a_new_kind_of_output_needs_one_head_and_the_proto(with_heart_width):
    release = Release.model_validate_json(release_with(heart=Output(role="heart_width")).model_dump_json())
    with pytest.raises(ReleaseError, match="role heart_width, which is unknown"):
        scoring.check_roles(release)
    with_heart_width()
    scoring.check_roles(release)
    result = answer(release, [0.0, 0, 0], Tensor(release.models[0], "heart_width", (), np.array([0.5])))
    message = wire.result_to_wire(result)
    assert result.as_json()["heart_width"] == message.heart_width == 0.5
    assert wire.result_from_wire(message) == result
