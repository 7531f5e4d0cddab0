"""Sentences that must not mislead."""

import re
from dataclasses import replace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from lungate.results import wording
from lungate.results.notices import DOUBTS, NoticeCode
from lungate.results.scores import Decision, Finding, FindingDecision
from tests.kit.results import with_opacity


@given(st.floats(0, 1), st.floats(-0.002, 0.002))
@example(0.047, -0.0001)
@example(0.047, 0.0)
def test_a_probability_never_looks_the_same_as_its_threshold_or_certain(threshold, offset):
    probability = min(1.0, max(0.0, threshold + offset))
    findings = {"effusion": Finding(probability, threshold, FindingDecision.ABSENT)}
    scores = replace(
        with_opacity().scores, probabilities={"covid": probability}, threshold=threshold, findings=findings
    )
    for line in wording.figures(scores):
        numbers = re.findall(r"(?:under |over )?\d+\.\d%", line)
        if len(numbers) == 1:
            assert ("just reaches" if probability >= threshold else "falls just short of") in line
        else:
            assert numbers[0] != numbers[1]
        assert not {"0.0%", "100.0%"} & set(numbers)


def test_a_rare_target_is_not_said_to_be_in_no_patients():
    assert "where 0.4% of patients" in wording.figures(replace(with_opacity().scores, prevalence=0.004))[-1]


@pytest.mark.parametrize(
    ("scores", "advice"),
    [
        (with_opacity(2, 1).scores, "promptly"),
        (replace(with_opacity().scores, decision=Decision.SUSPECTED), "promptly"),
        (replace(with_opacity(1).scores, decision=Decision.NOT_SUSPECTED), "promptly"),
        (with_opacity().scores, "does not rule out disease"),
        (with_opacity(2, doubts=("a doubt",)).scores, "decides nothing"),
    ],
)
def test_what_to_do_next_follows_every_decision(scores, advice):
    assert advice in " ".join(wording.next_steps(scores, ()))


def test_what_to_do_about_a_doubt_tells_nothing_of_the_patient():
    facts = {"age": 7, "least": 7, "most": 60, "youngest": 18, "oldest": 99}
    notices = [wording.notice(code, **facts) for code in NoticeCode if code in DOUBTS]
    steps = wording.next_steps(with_opacity(doubts=tuple(each.text for each in notices)).scores, notices)
    assert len(steps) == len(set(steps)) > 2
    assert not re.search(r"\d|child|\bage", " ".join(steps))
