"""Repositories that earlier versions wrote must open whole, and answer as they did. Never change a sample."""

import json

import numpy as np
import pytest

from lungate.errors import ReleaseError
from lungate.imaging.decode import decode
from lungate.inference.local import LocalBackend
from lungate.pipeline.screening import Pipeline
from lungate.releases.manifest import Release
from lungate.releases.publishing import publish
from lungate.releases.repository import Repository
from lungate.results.film import Request
from tests.kit.processes import ROOT

STORED = ROOT / "tests/stored"
FORMAT_1 = STORED / "repository-1"  # tiny models of made-up films, with the answers that format 1's code gave


def leaves(tree):
    if isinstance(tree, dict):
        tree = list(tree.values())
    return [leaf for branch in tree for leaf in leaves(branch)] if isinstance(tree, list | tuple) else [tree]


def test_a_format_1_manifest_keeps_every_value():
    repository = Repository(STORED)
    assert repository.deployment().roles == {"live": "release-1", "canary": "b"}
    stored, upgraded = json.loads(repository.manifest_file("release-1").read_text()), repository.release()
    assert set(leaves(stored)) <= set(leaves(upgraded.model_dump(mode="json")))
    assert Release.model_validate_json(upgraded.model_dump_json()).model_dump_json() == upgraded.model_dump_json()


@pytest.mark.parametrize("imported", [False, True])
def test_a_format_1_release_gives_the_answers_that_it_gave(imported, tmp_path):
    repository = Repository(FORMAT_1)
    assert repository.deployment().roles == {"live": "rare", "shadow": "first"}
    assert repository.release().site_fitted == ("prevalence",)
    if imported:  # which writes it in today's format
        publish(repository, repository.release(), repository := Repository(tmp_path))
    pipeline = Pipeline.open(LocalBackend(), repository, repository.release())
    for then in map(json.loads, (FORMAT_1 / "answers.jsonl").read_text().splitlines()):
        file = (FORMAT_1 / then.pop("file")).read_bytes()
        now = pipeline.examine(decode(file, sizes=pipeline.image_sizes), Request(file)).as_json()
        for key, value in then.items():
            expected = [pytest.approx(leaf, 1e-3, 1e-4) if isinstance(leaf, float) else leaf for leaf in leaves(value)]
            assert leaves(now[key]) == expected, key


def test_starter_1_gains_the_fingerprints_that_format_1_lacked(pipeline):
    counts = [sum(leaves(model.films)) for model in pipeline.release.models]
    recorded = np.array([len(model.fingerprints) for model in pipeline.release.models])
    assert (recorded >= np.array(counts) - 1).all()
    assert Repository(FORMAT_1).release().fingerprints is None


@pytest.mark.parametrize("text", ["[]", "{}", '{"format": 1, "models": 3}', '{"format": "one"}', '{"format": 2}'])
def test_a_manifest_of_the_wrong_shape_is_called_damaged(text, tmp_path):
    (tmp_path / "a.release.json").write_text(text)
    with pytest.raises(ReleaseError, match="is damaged"):
        Repository(tmp_path).release("a")
