"""A bag gives the same answers through the node as through `gbnet eval`."""

import json
import re
import sys

import pytest
from helpers import ROOT, gbnet, packed_cloud

from gbnet_ros.io.bags import BagReader, content
from gbnet_ros.io.types import TF
from gbnet_ros.ros.process import latched


def same(message, line):
    live = [
        (
            int(d.id),
            d.results[0].hypothesis.class_id,
            d.results[0].hypothesis.score,
            d.bbox.center.position.x,
            d.bbox.size.x,
        )
        for d in message.detections
    ]
    return live == [
        (o["id"], o["class"], o["score"], o["center"][0], o["size"][0]) for o in line["objects"]
    ]


@pytest.mark.parametrize("preset", ["lidar", "rgbd", "tabletop"])
def test_a_slow_replay_and_eval_agree(rig, drive_bag, request, tmp_path, preset):
    bag = drive_bag
    if preset != "lidar":
        name = {"rgbd": "sunrgbd", "tabletop": "osd"}[preset]
        bag, root = (
            tmp_path / "bag",
            next(request.getfixturevalue("unpacked")(name).glob(f"{name}*")),
        )
        assert gbnet("convert", root, "--out", bag).returncode == 0
    assert gbnet("eval", bag, "--out", tmp_path / "out").returncode == 0
    lines = [
        json.loads(line) for line in (tmp_path / "out/detections.jsonl").read_text().splitlines()
    ][:8]

    rig.start_node(f"preset:={preset}")
    rig.listen("detections")
    publisher, reader = rig.publisher(), BagReader(bag)
    for topic in reader.topics(TF):  # The odometry counts in both.
        transforms = rig.publisher(TF, topic, latched(100))
        for record in reader.messages([topic]):
            rig.send(transforms, content(record))
        rig.pause(0.3)
    for record, line in zip(reader.messages(["/points"]), lines, strict=False):
        assert same(rig.ask(publisher, content(record), line["stamp_ns"])["detections"], line)
    assert sum(len(line["objects"]) for line in lines) > 8


def test_the_manuals_subscriber_prints_cars(rig, scan):
    (program,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/node.md").read_text(), re.DOTALL)
    rig.start_node()
    listener = rig.start(
        [sys.executable, "-c", program, "--ros-args", "-r", f"__ns:={rig.namespace}"]
    )
    publisher, cloud = rig.publisher(), packed_cloud(scan)
    rig.until(lambda: rig.send(publisher, cloud) or rig.pause(0.2) or " car " in listener.log)
    assert re.search(r"#\d+ car [01]\.\d\d at", listener.log)
