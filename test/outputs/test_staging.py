import errno
from pathlib import Path

import pytest

from gbnet_ros.errors import OutputError
from gbnet_ros.outputs.staging import StagedOutput, holds, write_whole

FILES = dict.fromkeys(["report", "extra", "bag/index", "bag/data"], holds(b"ours"))
EARLIER = dict.fromkeys(FILES, "ours, earlier")
NEW = dict.fromkeys(["report", "bag/index", "bag/data"], "ours, new")


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def content(folder):
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


def interrupt(output):
    with pytest.raises(KeyboardInterrupt), output as staging:  # noqa: PT012
        fill(staging, NEW)
        raise KeyboardInterrupt
    return output


def test_our_files_are_replaced_together_and_the_users_stay(tmp_path):
    own = {"notes": "mine", "bag/notes": "mine too"}
    fill(tmp_path, EARLIER | own)
    with pytest.raises(OutputError, match="pass --overwrite"):
        StagedOutput(tmp_path, FILES)
    with StagedOutput(tmp_path, FILES, overwrite=True) as staging:
        fill(staging, NEW)
        assert content(tmp_path).items() >= EARLIER.items()
    assert content(tmp_path) == NEW | own


@pytest.mark.parametrize("name", ["report", "bag", "bag/index", "bag/scan.pcd", "report/inner"])
def test_what_gbnet_did_not_write_is_never_replaced(tmp_path, name):
    fill(tmp_path, {name: "mine"})
    with pytest.raises(OutputError, match="gbnet did not write it"):
        StagedOutput(tmp_path, FILES, overwrite=True)


@pytest.mark.parametrize("name", ["report", "bag"])
def test_a_link_is_the_users(tmp_path, name):
    fill(tmp_path / "elsewhere", EARLIER)
    (tmp_path / name).symlink_to(tmp_path / "elsewhere" / name)
    with pytest.raises(OutputError, match="gbnet did not write it"):
        StagedOutput(tmp_path, FILES, overwrite=True)


def test_an_input_is_not_replaced_even_through_a_link(tmp_path):
    fill(tmp_path / "out", EARLIER)
    (tmp_path / "linked").symlink_to(tmp_path / "out/bag/data")
    for source in (tmp_path, tmp_path / "linked", tmp_path / "out/bag"):
        with pytest.raises(OutputError, match="replace the input"):
            StagedOutput(tmp_path / "out", FILES, overwrite=True, inputs=[source])


def test_a_failure_leaves_everything_as_it_was(tmp_path):
    fill(tmp_path, EARLIER)
    interrupt(StagedOutput(tmp_path, FILES, overwrite=True))
    interrupt(StagedOutput(tmp_path / "new/out", FILES))
    assert content(tmp_path) == EARLIER
    assert not (tmp_path / "new").exists()


def test_an_incomplete_result_is_kept_but_replaces_nothing(tmp_path):
    for expected in (".", "incomplete", "incomplete-2"):
        output = interrupt(StagedOutput(tmp_path, FILES, overwrite=True, keep_incomplete=True))
        assert output.location == tmp_path / expected
        assert content(output.location) == NEW


@pytest.mark.parametrize("failing", range(7))
def test_a_swap_that_fails_midway_is_undone(tmp_path, monkeypatch, failing):
    fill(tmp_path, EARLIER)
    rename, calls = Path.rename, iter(range(99))

    def faulty(source, target):
        if next(calls) == failing:
            raise OSError(errno.EIO, "Input/output error")
        return rename(source, target)

    output = StagedOutput(tmp_path, FILES, overwrite=True)
    fill(output.__enter__(), NEW)
    monkeypatch.setattr(Path, "rename", faulty)
    with pytest.raises(OutputError, match="Input/output error"):
        output.__exit__(None)
    assert content(tmp_path) == EARLIER


def test_a_killed_runs_files_are_removed_and_a_running_ones_are_not(tmp_path):
    fill(tmp_path / ".gbnet-partial-killed", {"lock": "", "new/report": "ours"})
    with StagedOutput(tmp_path, FILES) as first:
        fill(first, NEW)
        with StagedOutput(tmp_path, {}) as second:
            write_whole(second / "other", b"other")
    assert content(tmp_path) == NEW | {"other": "other"}
