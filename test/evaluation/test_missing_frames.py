"""Frames that are unanswered, absent or unreadable must not flatter a figure or pass a check."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import write_bag

from gbnet_ros.cli.scoring import convert, evaluate
from gbnet_ros.cloud import Cloud
from gbnet_ros.datasets.truth import Objects, PointLabels, Truth
from gbnet_ros.errors import GbnetError, InputError, OutputError
from gbnet_ros.evaluation import pictures
from gbnet_ros.evaluation.messages import truth_messages
from gbnet_ros.io import pointcloud2
from gbnet_ros.io.types import deserialise

FRAMES = range(40)
XYZ = np.random.default_rng(0).uniform(2, 9, (20, 3)).astype(np.float32)
TRUTH = Truth(
    Objects.upright(["car"], np.array([[10.0, 0, 0, 4, 2, 1.5, 0]]), ["a"]),
    PointLabels(("unlabeled", "ground", "car"), np.repeat([1, 2], 10), np.repeat([0, 1], 10)),
)


@pytest.fixture(autouse=True)
def _quick(monkeypatch, pipeline):
    """Load the model once, and draw nothing."""
    monkeypatch.setattr("gbnet_ros.cli.scoring.load_pipeline", lambda _: pipeline)
    monkeypatch.setattr(pictures, "_picture", lambda _, caption: pictures.Picture(caption, ""))


def bag_of(
    path, *, clouds=FRAMES, truth=FRAMES, answers=(), labels=None, late=(), xyz=XYZ, ids=None
):
    """Write the frames that each topic has. The node's answers are the truth itself."""
    entries = []
    for n in FRAMES:
        cloud = Cloud(xyz, "lidar", (n + 10) * 10**8)
        entries += [("/points", cloud.stamp_ns, pointcloud2.encode(cloud))] * (n in clouds)
        answered_ns = cloud.stamp_ns + (20 * 10**9 if n in late else 10**7)
        for topic, (kind, raw) in truth_messages(cloud, TRUTH).items():
            entries += [(topic, cloud.stamp_ns, deserialise(raw, kind))] * (n in truth)
            own, message = topic.removeprefix("/ground_truth") or "/boxes", deserialise(raw, kind)
            if own == "/boxes" and ids is not None and n not in ids:
                message.detections[0] = replace(message.detections[0], id="")
            if n in (answers if own == "/boxes" or labels is None else labels):
                entries.append(("/node" + own, answered_ns, message))
    return write_bag(path / "bag", *sorted(entries, key=lambda entry: entry[1]))


def report_of(bag, *require, detections="/node/boxes"):
    out = bag.parent / "out"
    evaluate(bag, out, detections=detections, require=list(require), overwrite=True)
    return json.loads((out / "report.json").read_text())


def test_a_node_that_answers_every_frame_passes(tmp_path):
    report = report_of(bag_of(tmp_path, answers=FRAMES), "map_3d=1", "point_miou=1", "mota.car=1")
    assert (report["answered_share"], report["warnings"]) == (1, [])


@pytest.mark.parametrize("clouds", [FRAMES, ()], ids=["with clouds", "without"])
def test_the_objects_of_unanswered_frames_are_missed(tmp_path, clouds):
    bag = bag_of(tmp_path, clouds=clouds, answers=(5, 6, 30))
    report = report_of(bag)
    assert (report["frames_with_truth"], report["frames_unanswered"]) == (40, 37)
    for figure in (report["map_3d"], report["mota"]["car"], report["point_miou"]):
        assert figure == pytest.approx(3 / 40)
    assert report["instance_f1"] == pytest.approx(6 / 43)
    with pytest.raises(GbnetError, match=r"ap_bev\.car is 0\.075"):
        report_of(bag, "ap_bev.car=0.8", "answered_share=0")


@pytest.mark.parametrize("truth", [FRAMES, (5, 6, 30), ()], ids=["truth", "key frames", "no truth"])
def test_unanswered_frames_fail_even_a_figure_that_they_do_not_lower(tmp_path, truth):
    bag, quick = bag_of(tmp_path, truth=truth, answers=(5, 6, 30)), "timing_ms.latency.p50<=50"
    with pytest.raises(GbnetError, match=r"only 7\.\d% of the frames were answered"):
        report_of(bag, quick)
    assert report_of(bag, quick, "answered_share=0.07")["answered_share"] == pytest.approx(3 / 40)


@pytest.mark.parametrize("detections", ["/node/boxes", None], ids=["recorded", "pipeline"])
def test_truth_whose_clouds_are_absent_fails_a_check(tmp_path, detections):
    bag = bag_of(tmp_path, clouds=range(4), answers=range(4))
    with pytest.raises(GbnetError, match=r"^only 10\.0%"):
        report_of(bag, "frames=1", detections=detections)


def test_a_blind_cloud_is_not_an_answer(tmp_path, monkeypatch, pipeline):
    process = pipeline.process
    monkeypatch.setattr(pipeline, "process", lambda cloud: replace(process(cloud), error="blind"))
    with pytest.raises(GbnetError, match=r"^only 0\.0%"):
        report_of(bag_of(tmp_path, clouds=[0], truth=()), "frames=1", detections=None)


def test_points_without_labels_are_wrong(tmp_path):
    report = report_of(bag_of(tmp_path, answers=FRAMES, labels=range(10)))
    assert (report["map_3d"], report["point_miou"]) == (1, 0.25)
    assert "30 answers have no point labels" in report["warnings"][0]


def test_a_node_that_labels_no_points_gets_no_point_figures(tmp_path):
    report = report_of(bag_of(tmp_path, answers=FRAMES, labels=()))
    assert not {"point_miou", "instance_f1"} & set(report)


def test_boxes_without_ids_count_against_tracking(tmp_path):
    assert report_of(bag_of(tmp_path, answers=FRAMES, ids=range(10)))["idf1"]["car"] == 0.25


def test_very_late_answers_count_in_the_latency(tmp_path):
    report = report_of(bag_of(tmp_path, answers=FRAMES, late=range(30, 40)))
    assert report["timing_ms"]["latency"]["p90"] == 20_000


def test_a_damaged_bag_fails_a_check(tmp_path):
    bag = bag_of(tmp_path, answers=FRAMES)
    (bag / "metadata.yaml").write_text((bag / "metadata.yaml").read_text().replace("bag.db3", "x"))
    with pytest.raises(GbnetError, match=r"^a bag is damaged"):
        report_of(bag, "map_3d=1")
    assert report_of(bag, "map_3d=1", "damaged_bags<=1")["damaged_bags"] == 1


@pytest.fixture
def two_scans(tmp_path):
    root = tmp_path / "set/sequences/00"
    for folder in ("velodyne", "labels"):
        (root / folder).mkdir(parents=True)
    for name in ("000000", "000001"):
        np.pad(XYZ, ((0, 0), (0, 1))).tofile(root / f"velodyne/{name}.bin")
        np.full(len(XYZ), 40, "<u4").tofile(root / f"labels/{name}.label")
    return tmp_path / "set"


def test_a_data_set_that_lacks_clouds_fails_a_check(two_scans):
    (two_scans / "sequences/00/velodyne/000001.bin").unlink()
    with pytest.raises(GbnetError, match=r"^only 50\.0%"):
        report_of(two_scans, "frames=1", detections=None)


def test_one_cloud_is_counted_in_numbers(two_scans, tmp_path, capsys):
    evaluate(two_scans / "sequences/00/velodyne/000000.bin", tmp_path / "out")
    assert ": 1 frame, 0 with ground truth\n" in capsys.readouterr().out
    assert '"frames_with_truth": 0,' in (tmp_path / "out/report.json").read_text()


def test_a_failure_leaves_the_earlier_report_and_no_half_bag(two_scans, tmp_path):
    out = tmp_path / "out"
    evaluate(two_scans, out)
    before = {path.name: path.read_bytes() for path in out.iterdir()}
    (two_scans / "sequences/00/labels/000001.label").unlink()
    with pytest.raises(InputError, match="000001"):
        evaluate(two_scans, out, overwrite=True)
    assert {path.name: path.read_bytes() for path in out.iterdir()} == before
    shutil.rmtree(out)
    with pytest.raises(InputError, match="000001"):
        convert(two_scans, tmp_path / "bag")
    assert list(tmp_path.iterdir()) == [two_scans]


@pytest.mark.parametrize("name", ["report.json", "report.html", "detections.jsonl"])
def test_overwrite_spares_a_users_file_of_the_same_name(two_scans, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(OutputError, match=name):
        evaluate(two_scans, tmp_path, overwrite=True)
    assert (tmp_path / name).read_text() == "{}"
