from pathlib import Path

import numpy as np
import pytest
from torch.nn.functional import cross_entropy

from gbnet_ros.config import Config
from gbnet_ros.errors import ConfigError, InputError
from gbnet_ros.inference.bundle import Bundle, Contract
from gbnet_ros.inference.cluster_features import BOX_CODES
from gbnet_ros.preprocess.preprocessor import preprocess
from gbnet_training.datasets.base import Dataset
from gbnet_training.datasets.catalogue import DATASETS, open_dataset
from gbnet_training.datasets.cluster_samples import cluster_samples
from gbnet_training.datasets.labelled_scans import CLASSES, from_simulation
from gbnet_training.objectives import CLASSIFICATION
from gbnet_training.recipe import RECIPES, Data, Recipe, load_recipe
from gbnet_training.trainer import train


@pytest.mark.parametrize(
    "name",
    sorted(
        p.stem
        for p in RECIPES.glob("*.yaml")
        if p.stem != "finetune" and not load_recipe(p.stem).data.simulated_only
    ),
)
def test_each_recipe_says_where_its_missing_data_comes_from(name, tmp_path):
    with pytest.raises(InputError, match=r"get .*from \S+\.\S+.*(expected|lay)"):
        open_dataset(tmp_path, load_recipe(name))


class Rods(Dataset):
    """Standing and lying rods, with a loss that teaches the opposite of their labels."""

    name = "rods"
    credit = "Generated rods."
    contract = Contract(task="classify", classes=("standing", "lying"), points=32)
    objective = CLASSIFICATION._replace(
        loss=lambda outputs, batch, _: cross_entropy(outputs[0].float(), 1 - batch["labels"])
    )

    def training(self, seed, epoch):
        labels = np.arange(64) % 2
        sizes = np.array([[0.1, 0.1, 1], [1, 0.1, 0.1]])[labels, None]
        points = np.random.default_rng([seed, epoch]).uniform(-1, 1, (64, 32, 3)) * sizes
        return {"points": points.astype(np.float32), "labels": labels}

    def validation(self):
        return self.training(1, 0)


def test_a_new_data_set_is_one_class_and_one_registration(tiny, tmp_path, monkeypatch):
    own = {"data.name": "rods", "schedule.epochs": 8, "schedule.learning_rate": 0.02}
    recipe = load_recipe("modelnet40_pae_compact", tiny | own)
    with pytest.raises(ConfigError, match=r"no data set 'rods'.*modelnet40"):
        open_dataset(tmp_path, recipe)
    monkeypatch.setattr("gbnet_training.datasets.catalogue.DATASETS", [*DATASETS, Rods])
    record = train(open_dataset(tmp_path, recipe), tmp_path / "run")
    assert (record.contract.classes, record.credit) == (("standing", "lying"), "Generated rods.")
    assert record.validation["accuracy"] < 0.1


def test_a_wrong_recipe_key_names_the_nearest():
    with pytest.raises(ConfigError, match=r"did you mean 'schedule\.epochs'"):
        load_recipe("lidar", {"schedule.epoch": 3})


@pytest.mark.parametrize("name", ["modelnet40", "scanobjectnn", "shapenet_part"])
def test_shapes_come_z_up_and_epochs_repeat_by_seed(generated, name):
    dataset = open_dataset(
        generated,
        Recipe(data=Data(name=name, points=32, augment={"jitter": 0.01, "one_sided": 0.5})),
    )
    assert np.ptp(dataset.test()["points"][0], axis=0).argmax() == 2
    first, again, second = (dataset.training(0, epoch)["points"] for epoch in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, second)


def test_part_labels_follow_their_points(generated):
    samples = open_dataset(
        generated, Recipe(data=Data(name="shapenet_part", points=32, sampler="random"))
    ).training(0, 0)
    assert np.array_equal(samples["labels"] % 4, samples["points"][..., 2] > 0)


def test_s3dis_tests_on_area_5_and_validates_on_whole_rooms(generated):
    dataset = open_dataset(
        generated / "indoor3d_sem_seg_hdf5_data", Recipe(data=Data(name="s3dis", points=32))
    )
    assert [
        len(s["points"]) for s in (dataset.training(0, 0), dataset.validation(), dataset.test())
    ] == [45, 5, 10]
    assert dataset.test()["points"].shape[1:] == (32, 9)


def test_sydney_folds_are_upright_and_apart(unpacked):
    dataset = open_dataset(
        unpacked("sydney"), Recipe(data=Data(name="sydney", points=32, fold=1, intensity=True))
    )
    assert dataset.training(0, 0)["points"].shape[1:] == (32, 4)
    assert len(dataset.contract.classes) == 14
    assert len(dataset.test()["labels"]) == 155
    signs = dataset.test()["points"][
        dataset.test()["labels"] == dataset.contract.classes.index("traffic_sign")
    ]
    assert np.mean(signs[..., :2].std(1).max(1) < signs[..., 2].std(1)) > 0.8


def test_street_samples_carry_names_and_whole_boxes(simulated):
    scan, contract = from_simulation(*simulated), Bundle.load("lidar").manifest
    frame, boxes = preprocess(scan.xyz, Config()), scan.boxes + np.eye(7)[2] * 1.73
    samples = cluster_samples(frame, contract, scan.owners, scan.allowed, boxes)
    cars = samples["allowed"][:, CLASSES.index("car")]
    assert cars.sum() >= 5
    assert samples["codes"].shape == (len(cars), BOX_CODES)
    assert np.median(np.exp(samples["codes"][cars, 3:5]).max(1)) == pytest.approx(4.3, abs=0.6)
    assert np.isnan(samples["codes"][samples["allowed"][:, CLASSES.index("building")]]).all()


def test_street_epochs_use_no_reported_or_held_back_scan(unpacked, monkeypatch):
    data, read = unpacked("kitti", "semantickitti", "sydney", "lsood"), []
    fromfile = np.fromfile
    monkeypatch.setattr(
        np, "fromfile", lambda path, *a, **k: read.append(str(path)) or fromfile(path, *a, **k)
    )
    samples = open_dataset(data, load_recipe("lidar", {"data.scans": 40})).training(0, 0)
    assert samples["allowed"].any(0).all()
    assert not {Path(path).stem for path in read if "/kitti/" in path} & set(
        (data / "kitti/ImageSets/val.txt").read_text().split()
    )
    assert not [path for path in read if "sequences/05" in path or "sequences/08" in path]
