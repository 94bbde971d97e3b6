import numpy as np
import pytest
from scipy.spatial.distance import cdist

from gbnet_ros.geometry.neighbours import has_neighbour


@pytest.mark.parametrize("count", [0, 1, 30, 900])
def test_hashing_agrees_with_all_distances(count):
    rng = np.random.default_rng(count)
    points, others = rng.normal(size=(500, 3)), rng.normal(size=(count, 3))
    expected = (cdist(points, others) < 0.3).any(1)
    assert has_neighbour(points, others, 0.3).tolist() == expected.tolist()
