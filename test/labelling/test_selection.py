"""Which objects `gbnet extract` keeps, in what order, and what their pictures show."""

import json

import numpy as np
from PIL import Image

from gbnet_ros.cloud import Cloud
from gbnet_ros.labelling.example import Example
from gbnet_ros.labelling.extraction import INDEX, Extractor
from gbnet_ros.labelling.selection import Sighted, select
from gbnet_ros.pipeline import Pipeline
from gbnet_training.simulation.street import drive


def sighted(name, size, doubt):
    view = Example.model_construct(count=100), None
    return Sighted(name, [view], doubt, name == "unknown", 10, np.full(4, np.log(size)))


def test_like_stands_beside_like_and_the_doubtful_come_first():
    objects = [
        sighted("pole", size, doubt) for size, doubt in ((1, 0.1), (5, 0.6), (1.1, 0.3), (5, 0.9))
    ]
    groups = select(objects, 10)
    assert [[found.doubt for found in group] for group in groups] == [[0.9, 0.6], [0.3, 0.1]]


def test_a_common_kind_crowds_out_neither_a_rare_one_nor_enough_unknown_ones_to_teach():
    objects = [sighted("vegetation", 3, 0.6)] * 500 + [sighted("unknown", 0.8, 0.1)] * 10
    names = [
        found.name for group in select([*objects, sighted("truck", 8, 0.2)], 20) for found in group
    ]
    assert (len(names), names.count("unknown"), names.count("truck")) == (20, 10, 1)


def test_a_drive_is_capped_and_each_object_is_shown_among_others(tmp_path):
    pipeline = Pipeline()
    extractor = Extractor(tmp_path, pipeline.config, views=2, min_points=15, max_objects=12)
    for number, (_, scan) in enumerate(drive(1, 3)):
        extractor.add(pipeline.process(Cloud(scan.xyz, stamp_ns=number * 10**8)), "drive", None)
    extractor.close()
    index = [json.loads(line) for line in (tmp_path / INDEX).read_text().splitlines()]
    assert extractor.seen > 4 * 12
    assert len({entry["track"] for entry in index}) == 12
    assert [entry["file"] for entry in index] == sorted(entry["file"] for entry in index)
    greys = []
    for entry in index:
        path = tmp_path / entry["class"] / entry["file"]
        assert Example.load(path).format_version == 1
        red, _, blue = np.asarray(Image.open(path), int)[:127].transpose(2, 0, 1)
        assert (red - blue > 200).any()
        greys.append(((red > 60) & (blue >= red)).sum())
    assert np.median(greys) > 100
