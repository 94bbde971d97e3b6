import errno
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gbnet_ros.errors import ModelError
from gbnet_ros.inference.engine_cache import cached_engine


@pytest.fixture
def builds(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return []


def engine(builds, machine="gpu", model="hash", version=b"plan"):
    def build(timings):
        builds.append(timings)
        time.sleep(0.05)
        return version, timings + b"t"

    def load(plan):
        if plan != version:
            raise ModelError("built by another version")
        return plan

    return cached_engine([machine], [model], build, load)


def test_each_model_and_machine_is_built_once_and_timings_are_shared_on_a_machine(builds, caplog):
    for _ in range(2):
        for key in ({}, {"model": "new weights"}, {"machine": "another gpu"}):
            assert engine(builds, **key) == b"plan"
    assert builds == [b"", b"t", b""]
    assert caplog.text.count("building a TensorRT engine") == 3


def test_an_engine_that_is_damaged_or_does_not_load_is_built_again(builds, tmp_path):
    engine(builds)
    assert engine(builds, version=b"newer") == b"newer"
    (stored,) = tmp_path.rglob("*.engine")
    stored.write_bytes(b"x" + stored.read_bytes()[1:])
    assert engine(builds, version=b"newer") == b"newer"
    assert len(builds) == 3


def test_several_starting_at_once_build_once(builds):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(engine, [builds] * 4)) == [b"plan"] * 4
    assert len(builds) == 1


def test_a_cache_that_others_can_enter_is_closed_to_them(builds, tmp_path):
    folder = tmp_path / "gbnet_ros/engines"
    folder.mkdir(mode=0o755, parents=True)
    engine(builds)
    assert folder.stat().st_mode & 0o777 == 0o700


def test_a_full_disk_names_the_cache_and_leaves_no_part_of_an_engine(builds, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ModelError, match=r"No space left on device; set XDG_CACHE_HOME$"):
        engine(builds)
    assert [path.name for path in (tmp_path / "gbnet_ros/engines").iterdir()] == ["lock"]


def test_a_cache_that_others_can_write_is_not_used(builds, tmp_path):
    engine(builds)
    (tmp_path / "gbnet_ros/engines").chmod(0o777)
    with pytest.raises(ModelError, match="others can write"):
        engine(builds)
