"""`gbnet convert` and `gbnet eval`, as a user runs them."""

import json
import re

import pytest
from helpers import gbnet, refusal, write_bag

from gbnet_ros.io.bags import BagReader, content


def evaluate(*arguments, out):
    done = gbnet("eval", *arguments, "--out", out)
    assert done.returncode == 0, done.stderr
    return json.loads((out / "report.json").read_text())


def rewritten(bag, path, change, topics=("/points", "/ground_truth", "/ground_truth/coverage")):
    """Copy a bag, with `change` applied to each message of the truth."""
    entries = [(r.topic, r.time_ns, content(r)) for r in BagReader(bag).messages(topics)]
    for topic, _, message in entries:
        if topic == "/ground_truth":
            change(message)
    return write_bag(path, *entries)


@pytest.fixture(scope="module")
def first(drive_bag, tmp_path_factory):
    out = tmp_path_factory.mktemp("report")
    return out, evaluate(drive_bag, out=out)


def test_a_bag_with_truth_gets_every_figure_and_a_page_that_stands_alone(first):
    out, report = first
    assert report["frames"] == report["frames_with_truth"] == 8
    assert min(report[key]["car"] for key in ("ap_bev", "ap_3d", "mota", "idf1")) > 0.6
    assert report["timing_ms"]["total"]["p50"] > 0
    addresses = re.findall(r'(?:src|href)="(.{14})', (out / "report.html").read_text())
    assert addresses == ["data:image/png"] * 6


@pytest.mark.parametrize(
    ("name", "folder", "split", "figure"),
    [
        ("kitti", "kitti", "val", "ap_bev"),
        ("kitti_tracking", "kitti_tracking", "0001", "mota"),
        ("semantickitti", "semantickitti", "05", "point_iou"),
        ("sunrgbd", "sunrgbd_pc_bbox_votes_50k_v1_val", "val", "ap_3d"),
    ],
)
def test_a_converted_set_scores_as_its_folder_does(unpacked, tmp_path, name, folder, split, figure):
    root = unpacked(name) / folder
    assert gbnet("convert", root, "--split", split, "--out", tmp_path / "bag").returncode == 0
    direct, converted = (
        evaluate(root, "--split", split, out=tmp_path / "a"),
        evaluate(tmp_path / "bag", out=tmp_path / "b"),
    )
    assert max(direct[figure].values()) > 0.5
    assert converted[figure] == pytest.approx(direct[figure])
    assert converted.get("kitti_ap_3d") == direct.get("kitti_ap_3d")
    assert ("kitti_ap_3d" in direct) == (name == "kitti")
    assert "exists" in refusal(gbnet("convert", root, "--out", tmp_path / "bag"))


def test_recorded_detections_score_as_the_pipeline_did(first, drive_bag, tmp_path):
    assert gbnet("run", drive_bag, "--out", tmp_path / "run").returncode == 0
    report = evaluate(
        drive_bag, "--detections", tmp_path / "run/bag", "--compare", first[0], out=tmp_path / "a"
    )
    assert (
        report["comparison"]["ap_bev.car"]["change"]
        == report["comparison"]["idf1.car"]["change"]
        == 0
    )
    alone = evaluate(tmp_path / "run/bag", out=tmp_path / "b")
    assert (alone["frames_with_truth"], alone["ap_bev"]) == (0, {})
    assert (alone["objects"], alone["tracks"]) == (first[1]["objects"], first[1]["tracks"])


def test_the_truth_as_another_nodes_detections_scores_one(drive_bag, tmp_path):
    entries = [
        (r.topic, r.time_ns, content(r))
        for r in BagReader(drive_bag).messages(["/points", "/ground_truth"])
    ]
    entries += [
        ("/other/objects", at + 25 * 10**6, m) for topic, at, m in entries if topic != "/points"
    ]
    bag = write_bag(tmp_path / "bag", *sorted(entries, key=lambda entry: entry[1]))
    report = evaluate(bag, "--detections", "/other/objects", out=tmp_path / "out")
    assert report["map_3d"] == report["mota"]["car"] == 1
    assert report["timing_ms"]["latency"]["p50"] == 25


def test_a_figure_under_its_threshold_fails_the_build(drive_bag, tmp_path):
    bounds = ("ap_bev.car=0.3", "ap_3d.car>=1.5", "timing_ms.total.p50<=0", "ap_bev.cat=0")
    line = refusal(gbnet("eval", drive_bag, "--out", tmp_path, *(f"--require={b}" for b in bounds)))
    assert re.fullmatch(
        r"gbnet: ap_3d.car is .*below 1.5; timing.*above 0; .*no figure ap_bev.cat", line
    )
    assert "exists" in refusal(gbnet("eval", drive_bag, "--out", tmp_path))


def test_shifted_stamps_are_reconciled_aloud(first, drive_bag, tmp_path):
    def shift(message):
        message.header.stamp.sec += 37

    report = evaluate(rewritten(drive_bag, tmp_path / "bag", shift), out=tmp_path / "out")
    assert report["ap_bev"]["car"] == pytest.approx(first[1]["ap_bev"]["car"], abs=0.03)
    assert "shifted by +37.000 s" in report["warnings"][0]


def test_truth_in_another_frame_is_moved_or_refused(first, drive_bag, tmp_path):
    def to_odom(message):
        message.header.frame_id = "odom"
        for found in message.detections:
            found.bbox.center.position.x += 8e-9 * message.header.stamp.nanosec
            found.bbox.center.position.z += 1.73

    topics = ("/points", "/ground_truth", "/ground_truth/coverage", "/tf", "/tf_static")
    report = evaluate(rewritten(drive_bag, tmp_path / "a", to_odom, topics), out=tmp_path / "out")
    assert report["ap_3d"] == pytest.approx(first[1]["ap_3d"])
    line = refusal(
        gbnet("eval", rewritten(drive_bag, tmp_path / "b", to_odom), "--out", tmp_path / "none")
    )
    assert re.search("'odom'.*'simulated_lidar'.*no transform", line)


def test_names_stay_text_and_stay_in_their_folder(drive_bag, tmp_path):
    name = "../../<script>$\\x$"

    def rename(message):
        for hypothesis in (found.results[0].hypothesis for found in message.detections):
            hypothesis.class_id = name if hypothesis.class_id == "car" else hypothesis.class_id

    bag = rewritten(drive_bag, tmp_path / "bag", rename)
    evaluate(bag, "--detections", "/ground_truth", out=tmp_path / "a/b/report")
    page = (tmp_path / "a/b/report/report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert gbnet("extract", bag, "--out", tmp_path / "a/b/examples").returncode == 0
    assert {p.name for p in (tmp_path / "a").glob("*/*")} | {
        p.name for p in (tmp_path / "a").iterdir()
    } == {"b", "report", "examples"}
    assert list((tmp_path / "a/b/examples/script_x").glob("*.png"))
