import numpy as np

from gbnet_ros.preprocess.plane_ranker import rank_planes
from gbnet_ros.preprocess.plane_sample import take_sample
from gbnet_training.plane_ranker import example, train
from gbnet_training.simulation.rough_scans import rough_scans


def test_trained_weights_rank_their_examples_in_numpy():
    scans = [scan for seed in (0, 4, 8) for scan in rough_scans(seed)]
    examples = [example(take_sample(scan.xyz), *scan[1:]) for scan in scans]
    weights = train(examples, epochs=100)
    chosen = [m[np.append(0, rank_planes(features, weights)).argmax()] for features, m in examples]
    assert np.mean(np.array(chosen) > -1) >= 0.9
