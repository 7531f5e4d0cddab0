import numpy as np
import pytest

from lungate.releases.anomaly import FeatureDistance, Gaussian


def distance(**shares):
    means = {"normal": [0, 0], "pneumonia": [10, 0]}
    gaussians = {
        label: Gaussian(mean=mean, whitening=np.eye(2), **({"share": shares[label]} if shares else {}))
        for label, mean in means.items()
    }
    return FeatureDistance(member=0, projection=np.eye(2), gaussians=gaussians, limit=1)


def test_a_film_near_a_rare_class_is_more_unusual_than_one_near_a_common_class():
    weighted = distance(normal=3, pneumonia=1)
    assert weighted.mean_log(np.array([1, 0])) == pytest.approx(np.log(9) / 4, abs=1e-5)
    assert weighted.mean_log(np.array([9, 0])) == pytest.approx(3 * np.log(9) / 4, abs=1e-5)


def test_classes_count_the_same_in_a_release_that_gives_no_shares():
    assert distance().mean_log(np.array([1, 0])) == pytest.approx(np.log(3), abs=1e-5)
