"""Which labeller a configuration gets, and how its labels and the objects' names combine."""

import shutil

import numpy as np
import pytest

from gbnet_ros.cloud import Cloud
from gbnet_ros.config import load_config
from gbnet_ros.errors import ModelError
from gbnet_ros.inference.bundle import Bundle
from gbnet_ros.pipeline import Pipeline
from gbnet_ros.segmentation.semantics import labeller_bundle
from gbnet_training.simulation import road_users, scenery
from gbnet_training.simulation.lidar import Lidar, World
from gbnet_training.simulation.solids import Material, Thing, ball, block


def chosen(**settings):
    bundle = labeller_bundle(load_config(overrides=settings))
    return bundle and bundle.folder.resolve()


@pytest.fixture(scope="module")
def garden():
    """A car, and a bush that grows against a house: the cloud, and the true name of each point."""
    rng = np.random.default_rng(3)
    world = World(
        [
            Thing("ground", [block((0, 0, -0.5), (200, 200, 1))]),
            Thing("building", [block((0, 12, 3), (16, 6, 6))]),
            Thing("vegetation", [ball((4, 8, 1), (5, 3, 3), Material(depth_m=0.3))]),
            road_users.car(rng).place(8, -4),
            scenery.pole(rng).place(-8, -5),
        ]
    )
    scan = world.scan(Lidar(), 0, 0, 0, 0)
    return Cloud(scan.xyz), np.array([thing.name for thing in world.things])[scan.owners]


def test_the_labeller_travels_with_the_model(tmp_path):
    lidar = Bundle.load("lidar").folder.resolve()
    assert chosen() == chosen(model="", scene_model="street_scene") == lidar / "labeller"
    assert chosen(scene_model="") is chosen(model="") is chosen(scene="room") is None
    own = shutil.copytree(lidar, tmp_path / "own")
    assert chosen(model=str(own)) == own / "labeller"
    shutil.rmtree(own / "labeller")
    assert chosen(model=str(own)) is None


def test_a_labeller_is_refused_outside_its_bundle_or_in_a_room(tmp_path):
    own = shutil.copytree(Bundle.load("lidar").folder, tmp_path / "own")
    (own / "labeller").rename(tmp_path / "elsewhere")
    (own / "labeller").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(ModelError, match="leaves its bundle"):
        chosen(model=str(own))
    with pytest.raises(ModelError, match="not made for a room"):
        chosen(scene="room", scene_model="street_scene")


@pytest.mark.parametrize("settings", [{}, {"model": "", "scene_model": "street_scene"}])
def test_a_bush_and_the_wall_that_it_touches_get_their_own_labels(garden, settings):
    cloud, truth = garden
    result = Pipeline(load_config(overrides=settings)).process(cloud)
    wall, bush = (result.instances[truth == name] for name in ("building", "vegetation"))
    assert np.bincount(wall[wall > 0]).argmax() == np.bincount(bush[bush > 0]).argmax()
    for name in ("building", "vegetation", "car"):
        assert result.is_labelled(name)[result.obstacles & (truth == name)].mean() > 0.8


def test_road_users_and_their_points_agree_and_no_person_lacks_a_box():
    from gbnet_training.simulation.street import drive

    result = Pipeline().process(Cloud(next(drive(4, 1))[1].xyz))
    named = [found for found in result.objects if found.name in result.legend.salient]
    assert {"car", "pedestrian"} <= {found.name for found in named}
    for found in named:
        assert result.is_labelled(found.name)[result.instances == found.id].all()
    people = [found.id for found in named if found.name == "pedestrian"]
    assert np.isin(result.instances[result.is_labelled("pedestrian")], people).all()
