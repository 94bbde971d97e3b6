import json
import shutil
from importlib.util import find_spec

import numpy as np
import pytest
from helpers import gbnet, packed_cloud, refusal, run_lines, write_bag
from matplotlib.image import imread
from rosbags.highlevel import AnyReader

from gbnet_ros.cli.bench import bench
from gbnet_ros.cli.extract import extract
from gbnet_ros.cli.run import run
from gbnet_ros.cloud import Cloud
from gbnet_ros.errors import InputError, OutputError
from gbnet_ros.io.types import deserialise, serialise
from gbnet_ros.outputs.messages import OUTPUTS
from gbnet_ros.outputs.palette import colour


@pytest.fixture(scope="module")
def out(drive_bag, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run") / "out"
    run_lines(drive_bag, out=folder)
    return folder


def lines_of(out):
    return [json.loads(line) for line in (out / "detections.jsonl").read_text().splitlines()]


def test_each_frame_gets_a_line(out):
    lines = lines_of(out)
    assert [line["stamp_ns"] for line in lines] == [10**9 + n * 10**8 for n in range(8)]
    car = next(found for found in lines[-1]["objects"] if found["class"] == "car")
    motion = {"velocity", "moving"} | {"ground_velocity"} & set(car)
    assert set(car) == {"id", "class", "score", "center", "size", "orientation"} | motion
    assert car["size"][0] > car["size"][1]
    assert np.linalg.norm(car["orientation"]) == pytest.approx(1)
    assert lines[-1]["timing_ms"]["total"] > lines[-1]["timing_ms"]["ground"] > 0


def test_the_bag_holds_the_nodes_topics_and_agrees_with_the_lines(out):
    with AnyReader([out / "bag"]) as bag:
        last = {
            c.topic.removeprefix("/gbnet/"): bag.deserialize(raw, c.msgtype)
            for c, _, raw in bag.messages()
        }
    assert set(last) == {
        "detections",
        "markers",
        "labeled_points",
        "obstacle_points",
        "grid",
        "label_info",
        "part_info",
        "tracks",
    }
    line = lines_of(out)[-1]
    assert [
        (d.id, d.results[0].hypothesis.class_id, d.bbox.size.x)
        for d in last["detections"].detections
    ] == [(str(found["id"]), found["class"], found["size"][0]) for found in line["objects"]]
    assert [
        field.name for field in last["labeled_points"].fields
    ] == "x y z rgb label instance part".split()
    assert last["labeled_points"].width == line["points"]


@pytest.mark.parametrize("frame_id", ["", "a", "lidar", "sensor_é", "a/long/frame_name"])
def test_our_own_cdr_is_byte_for_byte_what_rosbags_writes(pipeline, scan, frame_id):
    for step in range(3):
        result = pipeline.process(Cloud(scan[::4] - (step, 0, 0), frame_id, step * 10**8))
    for output in OUTPUTS.values():
        raw = output.serialise(result)
        again = serialise(deserialise(raw, output.kind))
        assert raw == again + bytes(len(raw) - len(again))


def test_bench_reports_every_interface(drive_bag, tmp_path):
    done = gbnet("bench", drive_bag, "--frames", 3, "--out", tmp_path)
    assert "p50 / p99" in done.stdout, done.stderr
    (sensor,) = json.loads((tmp_path / "bench.json").read_text())["sensors"].values()
    for name in ("library", "gbnet run", *["node"] * bool(find_spec("rclpy"))):
        measured = sensor["interfaces"][name]
        assert measured["ms"]["total"]["p99"] >= measured["ms"]["total"]["p50"] > 0
        assert 50 < measured["peak_mb"] < 600


def test_the_picture_shows_cars_and_ground(out):
    pixels = (imread(out / "preview.png")[100:, :, :3] * 255).round()
    for name in ("car", "ground"):
        assert (pixels == colour(name)).all(-1).sum() > 500


def test_an_output_is_replaced_only_when_asked(out, scan_file, tmp_path):
    copy = shutil.copytree(out, tmp_path / "out")
    (copy / "notes.txt").write_text("mine")
    (tmp_path / "bad.bin").write_bytes(b"123")
    assert "--overwrite" in refusal(gbnet("run", scan_file, "--out", copy))
    assert "bad.bin" in refusal(gbnet("run", tmp_path / "bad.bin", "--out", copy, "--overwrite"))
    assert "replace the input" in refusal(gbnet("run", copy / "bag", "--out", copy, "--overwrite"))
    assert lines_of(copy) == lines_of(out)
    assert len(run_lines(scan_file, "--overwrite", out=copy)) == 1
    assert (copy / "notes.txt").read_text() == "mine"


def files_of(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize(
    "name", ["bag", "bag/scan.pcd", "preview.png", "detections.jsonl", "resolved_config.yaml"]
)
def test_overwrite_spares_a_users_file_that_has_one_of_our_names(scan_file, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(OutputError, match="gbnet did not write it"):
        run([scan_file], tmp_path, overwrite=True)
    assert (tmp_path / name).read_text() == "mine"


def test_overwrite_spares_a_users_recording(scan_file, tmp_path):
    clouds = [(topic, 1, packed_cloud(np.ones((9, 3)))) for topic in ("/points", "/gbnet/own")]
    write_bag(tmp_path / "bag", *clouds)
    before = files_of(tmp_path)
    with pytest.raises(OutputError, match="gbnet did not write it"):
        run([scan_file], tmp_path, overwrite=True)
    assert files_of(tmp_path) == before


def test_overwrite_spares_what_a_user_put_into_our_bag(out, scan_file, tmp_path):
    copy = shutil.copytree(out, tmp_path / "out")
    shutil.copy(scan_file, copy / "bag/scan.bin")
    (copy / "bag/link.bin").symlink_to(scan_file)
    run([copy / "bag/scan.bin", copy / "bag/link.bin"], copy, overwrite=True)
    assert len(lines_of(copy)) == 2
    assert (copy / "bag/scan.bin").read_bytes() == (copy / "bag/link.bin").read_bytes()


def test_a_run_that_fails_leaves_the_earlier_result_whole(out, scan_file, tmp_path, capsys):
    copy = shutil.copytree(out, tmp_path / "out")
    (tmp_path / "bad.bin").write_bytes(b"123")
    with pytest.raises(InputError, match="1 of 2 clouds skipped"):
        run([scan_file, tmp_path / "bad.bin"], copy, overwrite=True)
    assert files_of(copy).items() > files_of(out).items()
    assert len(lines_of(copy / "incomplete")) == 1
    assert str(copy / "incomplete") in capsys.readouterr().out


def test_blind_clouds_are_written_and_fail_the_run(scan, tmp_path):
    clouds = [scan, scan * np.nan, scan * 0, scan * 1e-4, scan[:0]]
    for number, xyz in enumerate(clouds):
        np.save(tmp_path / f"{number}.npy", xyz)
    with pytest.raises(InputError, match="4 of 5 clouds are blind") as error:
        run([tmp_path], tmp_path / "out")
    lines = lines_of(tmp_path / "out")
    assert ["error" in line for line in lines] == [False, True, True, True, True]
    assert lines[1]["error"] in str(error.value)


def test_bench_spares_a_users_file_of_its_name(tmp_path):
    (tmp_path / "bench.json").write_text('{"mine": 1}')
    with pytest.raises(OutputError, match="gbnet did not write it"):
        bench(out=tmp_path, overwrite=True)


def test_extract_fills_a_folder_that_a_killed_run_left_and_then_refuses_it(scan_file, tmp_path):
    (tmp_path / ".gbnet-partial-killed").mkdir()
    (tmp_path / ".gbnet-partial-killed/lock").touch()
    extract(scan_file, tmp_path)
    assert list(tmp_path.glob("car/*.png"))
    assert not list(tmp_path.glob(".*"))
    with pytest.raises(OutputError, match="is not empty"):
        extract(scan_file, tmp_path)


def test_files_are_independent_and_a_bad_one_spares_the_rest(scan_file, tmp_path):
    for name in ("a.bin", "$c$.bin"):
        shutil.copy(scan_file, tmp_path / name)
    (tmp_path / "b.bin").write_bytes(b"123")
    assert "1 of 3 clouds skipped" in refusal(gbnet("run", tmp_path, "--out", tmp_path / "out"))
    first, second = lines_of(tmp_path / "out")
    assert first["objects"] == second["objects"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.pcd"], "missing.pcd does not exist"),
        (["--topic", "/velodyne"], "has /points: pass one as --topic"),
        (["--set", "model=nowhere"], "no model bundle 'nowhere'"),
        (["--config", "missing.yaml"], "cannot read missing.yaml"),
        (["--preset", "sonar"], "choose from lidar, rgbd"),
    ],
)
def test_a_refusal_is_one_line_and_writes_nothing(drive_bag, tmp_path, arguments, cause):
    assert cause in refusal(gbnet("run", drive_bag, *arguments, "--out", tmp_path / "out"))
    assert not (tmp_path / "out").exists()
