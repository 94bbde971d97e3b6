import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import ROOT, centres, share_found

from gbnet_ros.cloud import Cloud
from gbnet_ros.config import Config, load_config
from gbnet_ros.detection.candidates import Candidates, ClassMap, Instances
from gbnet_ros.errors import ModelError
from gbnet_ros.geometry.boxes import contains
from gbnet_ros.inference.cluster_features import visible_boxes
from gbnet_ros.pipeline import Pipeline
from gbnet_ros.preprocess.preprocessor import preprocess
from gbnet_ros.segmentation.carving import carve
from gbnet_training.simulation import people, road_users
from gbnet_training.simulation.lidar import Lidar, World
from gbnet_training.simulation.solids import Material, Thing, block, rod

GROUND = Thing("ground", [block((0, 0, -1), (200, 200, 2))])
WALL = Thing("building", [block((12.1, 0, 1.5), (0.2, 24, 3))])
SENSORS = {
    "64 beams": Lidar(),
    "16 beams on a small robot": Lidar(16, 1800, -15, 15, height_m=0.5),
}


def scan_of(*things, lidar=SENSORS["64 beams"]):
    return World([GROUND, *things]).scan(lidar, 0, 0, 0, 0)


def row_of(make, x, ys, yaw=np.pi / 2):
    rng = np.random.default_rng(1)
    return [make(rng).place(x, y, 0, yaw) for y in ys]


def share_named(result, things, name, within_m=0.5):
    places = np.array([thing.position[:2] for thing in things])
    return share_found(places, centres(result, name)[:, :2], within_m)


def short(reason):
    return pytest.mark.xfail(strict=True, raises=AssertionError, reason=reason)


@pytest.mark.parametrize(
    "sensor", ["64 beams", pytest.param("16 beams on a small robot", marks=short("misses some"))]
)
def test_people_against_a_wall_are_found_and_the_wall_stays_boxed(pipeline, sensor):
    walkers = row_of(road_users.pedestrian, 11.62, range(-6, 7, 3))
    scan = scan_of(WALL, *walkers, lidar=SENSORS[sensor])
    result = pipeline.process(Cloud(scan.xyz))
    assert share_named(result, walkers, "pedestrian") >= 0.8
    assert len(centres(result, "pedestrian")) <= len(walkers)
    standing = (scan.owners > 0) & (scan.xyz[:, 2] > 0.3 - SENSORS[sensor].height_m)
    assert contains(result.boxes(), scan.xyz[standing], 0.06).any(0).all()
    assert result.is_labelled("pedestrian")[scan.owners == 1].mean() < 0.02


@pytest.mark.parametrize("count", [2, pytest.param(4, marks=short("a row looks like a hedge"))])
def test_people_shoulder_to_shoulder_get_a_box_each(pipeline, count):
    group = row_of(road_users.pedestrian, 9, 0.62 * np.arange(count), yaw=np.pi)
    result = pipeline.process(Cloud(scan_of(*group).xyz))
    assert share_named(result, group, "pedestrian", 0.25) == 1
    assert len(centres(result, "pedestrian")) == count


def test_riders_of_motorcycles_are_cyclists_and_trunks_are_nobody(pipeline):
    riders = row_of(people.motorcyclist, 12, range(-8, 9, 4), yaw=0.8)
    trunks = [Thing("vegetation", [rod((-9, y, 0), (-9, y, 5), 0.2)]) for y in range(-8, 9, 2)]
    result = pipeline.process(Cloud(scan_of(*riders, *trunks).xyz))
    assert share_named(result, riders, "cyclist") >= 0.8
    assert not [o for o in result.objects if o.center[0] < 0 and o.name in result.legend.salient]


@short("finds three of the four")
def test_cars_that_touch_a_hedge_are_found(pipeline):
    hedge = Thing("vegetation", [block((0, 7.3, 0.9), (40, 1, 1.8), Material(depth_m=0.1))])
    rng = np.random.default_rng(0)
    cars = [road_users.car(rng).place(x, 5.95) for x in (-12, -5, 5, 12)]
    assert share_named(pipeline.process(Cloud(scan_of(hedge, *cars).xyz)), cars, "car") == 1


@pytest.mark.parametrize(
    ("guess", "expected"), [("mannequin", "mannequin"), ("unknown", "pedestrian")]
)
def test_a_confirmed_box_takes_any_cluster_but_one_of_a_taught_class(guess, expected):
    frame = preprocess(scan_of(*row_of(road_users.pedestrian, 8, [0])).xyz, Config())
    class_map = ClassMap.of(("pedestrian", "mannequin"), ("pedestrian", "mannequin"))
    clusters, names = frame.clusters(), np.array(class_map.names)
    old = Candidates.from_boxes(
        visible_boxes(clusters), np.tile(names == guess, (len(clusters), 1))
    )
    old = replace(old, class_probs=old.class_probs.astype(float))
    instances, _ = Instances.of(old, clusters, np.arange(len(clusters)))
    confirmed = Candidates.from_boxes(np.array([[8, 0, 1, 1.2, 1.2, 2, 0]]), np.eye(3)[:1])
    carved = carve(frame, instances, confirmed, class_map)
    assert set(names[carved.candidates.class_probs.argmax(1)]) == {expected}
    assert set(carved.clusters.rows) >= set(clusters.rows)


def test_a_bundle_with_a_proposer_and_no_confirmer_is_refused(tmp_path):
    ignore = shutil.ignore_patterns("confirmer")
    folder = shutil.copytree(ROOT / "models/lidar", tmp_path / "half", ignore=ignore)
    with pytest.raises(ModelError, match="has no confirmer: export one to"):
        Pipeline(load_config(overrides={"model": str(folder)}))
