import csv

import numpy as np
import pytest
from scipy.spatial import KDTree

from gbnet_ros.errors import ConfigError
from gbnet_ros.geometry.boxes import contains
from gbnet_training.datasets.catalogue import open_dataset
from gbnet_training.datasets.kitti_objects import CutObject, cut_objects
from gbnet_training.datasets.labelled_scans import from_simulation
from gbnet_training.datasets.pasting import CLOSE_M, PasteTarget
from gbnet_training.recipe import RECIPES, load_recipe
from gbnet_training.simulation.lidar import Lidar, World
from gbnet_training.simulation.solids import Thing, block


def walker():
    xyz = np.random.default_rng(0).uniform((-0.3, -0.2, 0.1), (0.3, 0.2, 1.7), (200, 3))
    return CutObject("pedestrian", "", xyz, np.array([12, 0, -0.85, 0.7, 0.5, 1.75, 0]))


def test_every_other_cut_object_is_pasted_close_to_something():
    things = [Thing("ground", [block((0, 0, -1), (99, 99, 2))])]
    things.append(Thing("building", [block((13, 0, 1.5), (0.2, 40, 3))], (0.2, 40, 3)))
    world = World(things)
    scan = from_simulation(world, world.scan(Lidar(), 0, 0, 0, 0))
    target, wall = PasteTarget(scan), KDTree(scan.xyz[scan.owners == 1, :2])
    rider = walker()._replace(name="cyclist")
    for seed in range(3):
        pasted = target.populate([], 0, np.random.default_rng(seed), [rider, rider])
        own = [pasted.xyz[pasted.owners == owner] for owner in (2, 3)]
        assert [wall.query(xyz[:, :2])[0].min() < CLOSE_M for xyz in own] == [True, False]
        assert contains(pasted.boxes[2:3], own[0], 0.01).all()


@pytest.mark.parametrize("seed", range(5))
def test_a_varied_object_stays_in_its_box(seed):
    thing = walker().varied(np.random.default_rng(seed))
    assert contains(np.array([[0, 0, thing.box[5] / 2, *thing.box[3:]]]), thing.xyz, 1e-6).all()


def test_only_the_named_split_of_cut_objects_is_read(tmp_path):
    (tmp_path / "kitti_objects/gt_database").mkdir(parents=True)
    np.ones((9, 4), "<f4").tofile(tmp_path / "kitti_objects/gt_database/a.bin")
    with (tmp_path / "kitti_objects/objects.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [
                ("file", "class", "split", "drive", "x", "y", "z_bottom", "l", "w", "h", "yaw"),
                ("a.bin", "Van", "train", "one", 9, 0, -1.7, 5, 2, 2, 0),
                ("absent.bin", "Car", "val", "two", 9, 0, -1.7, 4, 2, 1.5, 0),
            ]
        )
    (thing,) = cut_objects(tmp_path, "train")
    assert (thing.name, thing.box[2]) == ("car", pytest.approx(-0.7))


def test_the_open_recipes_take_nothing_from_other_data_or_weights():
    recipes = [load_recipe(path.stem) for path in RECIPES.glob("lidar_open*.yaml")]
    assert len(recipes) == 5
    for recipe in recipes:
        assert recipe.data.simulated_only
        assert not recipe.schedule.start_from
        assert recipe.data.proposer in ("", "lidar_open/proposer")


def test_the_confirmer_trains_on_people_and_scenery_with_no_data_set(tmp_path):
    dataset = open_dataset(tmp_path, load_recipe("lidar_open_confirmer", {"data.scans": 1}))
    samples = dataset.training(0, 0)
    assert samples["cues"].shape[1:] == dataset.contract.inputs["cues"]
    sure = samples["allowed"][samples["allowed"].sum(1) == 1].any(0)
    assert {"car", "pedestrian", "unknown"} <= set(np.array(dataset.contract.classes)[sure])
    assert np.isnan(samples["codes"][samples["allowed"][:, -1]]).all()


def test_a_confirmer_needs_a_proposer(tmp_path):
    with pytest.raises(ConfigError, match=r"data\.proposer"):
        open_dataset(tmp_path, load_recipe("lidar_open_confirmer", {"data.proposer": ""}))
