import runpy

import pytest
from helpers import ROOT

from gbnet_ros.config import load_config
from gbnet_ros.errors import ConfigError
from gbnet_ros.utils.settings import parse_assignments

PLAIN = "crop:\n  max_range_m: 50\n"


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.encode(),
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        b"crop.max_range_m: 5e1\nground:\n  # max_slope: 0.2\n",
        b"/**:\n  ros__parameters:\n    use_sim_time: true\n    crop: {max_range_m: '50.0'}\n",
    ],
)
def test_a_file_reads_the_same_however_it_is_saved(tmp_path, content):
    (tmp_path / "a.yaml").write_bytes(content)
    assert load_config(file=tmp_path / "a.yaml") == load_config(overrides={"crop.max_range_m": 50})


@pytest.mark.parametrize(
    ("assignment", "cause"),
    [
        ("crop.max_rang_m=5", "did you mean 'crop.max_range_m'"),
        ("objects.min_score=7", "objects.min_score.*less than or equal to 1, not 7"),
        ("objects.min_score=0,5", "valid number"),
        ("objects.min_score=.nan", "finite"),
        ("crop.min_range_m=true", "not True"),
        ("crop.box_m=[1, 0, 0, 1, 0, 1]", "each rising"),
        ("backend=cuda", "'tensorrt' or 'onnxruntime'"),
        ("threads", "KEY=VALUE"),
        ("preset=sonar", "choose from lidar, rgbd"),
    ],
)
def test_a_bad_setting_names_its_cause(assignment, cause):
    with pytest.raises(ConfigError, match=cause):
        load_config(overrides=parse_assignments([assignment]))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("crop:\n\tmax_range_m: 50\n", "not valid YAML"),
        ("just words", "holds no settings"),
        ("crop: {max_range_m: 50}\ncrop: {min_range_m: 1}\n", "'crop' twice"),
        (
            "/a/gbnet: {ros__parameters: {threads: 1}}\n/b/gbnet: "
            "{ros__parameters: {threads: 2}}\n",
            "several nodes",
        ),
    ],
)
def test_an_unclear_file_is_refused(tmp_path, content, cause):
    (tmp_path / "a.yaml").write_text(content)
    with pytest.raises(ConfigError, match=cause):
        load_config(file=tmp_path / "a.yaml")


@pytest.mark.parametrize("words", ["car,truck", "car truck", "[car, truck]"])
def test_class_lists(words):
    config = load_config(overrides=parse_assignments([f"objects.classes={words}"]))
    assert config.objects.classes == ("car", "truck")


def test_the_parameter_page_is_current():
    tool = runpy.run_path(str(ROOT / "tools/parameter_table.py"))
    assert tool["PAGE"].read_text() == tool["page"](), "run tools/parameter_table.py"
