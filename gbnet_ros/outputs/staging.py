"""Writes beside the target and swaps on success, replacing only what gbnet wrote.

`write_whole` serves one file that is ours for certain, such as a checkpoint or a cache entry.
`StagedOutput` serves the files and folders that a command writes into the user's `--out`.
"""

import fcntl
import itertools
import json
import os
import shutil
import signal
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gbnet_ros.errors import GbnetError, OutputError

#: Tells from its content whether gbnet, in any release, wrote an existing file. It may also say
#: no by raising `OSError`, `ValueError`, `LookupError` or `GbnetError`.
Recogniser = Callable[[Path], bool]

INCOMPLETE = "incomplete"
_PARTIAL = ".gbnet-partial-"
_LOCK = "lock"
_HEAD_BYTES = 2**20  # Longer than the first line of any of our files.


class StagedOutput:
    """Gives an empty folder to write in, and moves its content into `folder` on success.

        output = StagedOutput(out, {"report.json": holds(b'"ap_bev"')}, overwrite=overwrite)
        with output as staging:
            (staging / "report.json").write_text(...)

    `files` has every file that an earlier run may have left, as a path within `folder` such as
    `bag/metadata.yaml`, with its recogniser. They are replaced together, so those that this run
    does not write are removed. Anything else in `folder` or its subfolders stays. Files and
    folders that are not listed may be written too, where their name is free. To write a folder
    `out` that must be new, stage in `out.parent` and write `staging / out.name`.

    Construction touches nothing. It raises `OutputError` if a listed file exists and is not
    recognised, is a link, is among `inputs` (files or folders), or lacks `overwrite`.

    An exception, Ctrl-C included, leaves `folder` as it was. With `keep_incomplete`, what had been
    written is kept: in `folder` if that replaces nothing, and else in a new `folder/incomplete`.
    Afterwards `location` is where the files went, or None.
    """

    def __init__(
        self,
        folder: Path,
        files: Mapping[str, Recogniser],
        *,
        overwrite: bool = False,
        inputs: Iterable[Path] = (),
        keep_incomplete: bool = False,
    ) -> None:
        self._folder, self._files, self._inputs = folder, files, list(inputs)
        self._overwrite, self._keep_incomplete = overwrite, keep_incomplete
        self.location: Path | None = None
        self._earlier_files()

    def __enter__(self) -> Path:
        with ExitStack() as stack:
            with writing(self._folder):
                self._scratch = stack.enter_context(_scratch_folder(self._folder))
                self._staging = self._scratch / "new"
                self._staging.mkdir()
            self._cleanup = stack.pop_all()
        return self._staging

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with writing(self._folder), self._cleanup:
            if failure is None:
                try:
                    self._swap(self._earlier_files())  # The folder may have changed meanwhile.
                except OutputError:
                    self._keep()
                    raise
            else:
                self._keep()

    def _earlier_files(self) -> list[Path]:
        """Return the files to replace, or refuse."""
        if os.path.lexists(self._folder) and not self._folder.is_dir():
            raise OutputError(f"{self._folder} is a file: name a folder for --out")
        paths = {self._folder / name: recogniser for name, recogniser in self._files.items()}
        earlier = [path for path in paths if os.path.lexists(path)]
        foreign = [path for path in earlier if not _is_ours(path, paths[path])]
        for inner in {path.parent for path in paths} - {self._folder}:
            in_use = inner.is_file() or (inner.is_dir() and any(inner.iterdir()))
            if inner.is_symlink() or (in_use and all(path.parent != inner for path in earlier)):
                foreign.insert(0, inner)
        if foreign:
            raise OutputError(
                f"{foreign[0]} exists and gbnet did not write it, so even --overwrite leaves it: "
                "move it, or choose another --out"
            )
        replaced = {path.resolve() for path in earlier}
        for source in self._inputs if replaced else ():
            if replaced & {
                p.resolve() for p in (source.iterdir() if source.is_dir() else [source])
            }:
                raise OutputError(
                    f"the results would replace the input {source}: choose another --out"
                )
        if earlier and not self._overwrite:
            raise OutputError(f"{earlier[0]} exists: choose another --out, or pass --overwrite")
        return earlier

    def _swap(self, earlier: list[Path]) -> None:
        """Move the earlier files out and the new ones in, or undo it all."""
        for path in self._staging.rglob("*"):
            _sync(path)
        aside = [(path, self._scratch / f"earlier-{n}") for n, path in enumerate(earlier)]
        with ExitStack() as undo:
            for source, target in itertools.chain(aside, _moves(self._staging, self._folder)):
                if os.path.lexists(target):
                    raise OutputError(f"{target} exists: move it, or choose another --out")
                source.rename(target)
                undo.callback(target.rename, source)
            undo.pop_all()
        self.location = self._folder

    def _keep(self) -> None:
        if not self._keep_incomplete or not any(self._staging.iterdir()):
            return
        with suppress(OutputError):
            if not self._earlier_files():
                self._swap([])
                return
        names = itertools.chain([INCOMPLETE], (f"{INCOMPLETE}-{n}" for n in itertools.count(2)))
        free = next(name for name in names if not os.path.lexists(self._folder / name))
        self.location = self._staging.rename(self._folder / free)


def holds(*marks: bytes) -> Recogniser:
    """Recognise a file by byte strings that all stand in its first megabyte."""

    def recogniser(path: Path) -> bool:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        return all(mark in head for mark in marks)

    return recogniser


def is_leftover(path: Path) -> bool:
    """Tell whether this is an unfinished write, which a killed process leaves behind."""
    return path.name.startswith(_PARTIAL)


def write_whole(path: Path, content: bytes) -> None:
    """Replace a file in one step: a reader, a kill or a power cut finds the old one or the new."""
    partial = path.with_name(_PARTIAL + uuid.uuid4().hex)  # Others may write the same file.
    with writing(path):
        try:
            partial.write_bytes(content)
            _sync(partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def writing(target: Path) -> Iterator[None]:
    """Hold Ctrl-C back until a write is whole, and name the target if it fails."""
    pressed: list[int] = []
    in_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()
    before = {n: signal.signal(n, lambda number, _: pressed.append(number)) for n in numbers}
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"cannot write to {target}: {error.strerror}; free space, or choose another --out"
        ) from error
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if pressed:
        signal.raise_signal(pressed[0])


class JsonLines:
    """Appends to a file that holds only whole lines, even after a write has failed."""

    def __init__(self, path: Path) -> None:
        self._path, self._file = path, path.open("ab", buffering=0)

    def write(self, entry: object) -> None:
        line, end = json.dumps(entry).encode() + b"\n", self._file.tell()
        with writing(self._path):
            try:
                while line:
                    line = line[self._file.write(line) :]
            except OSError:
                self._file.truncate(end)
                raise

    def close(self) -> None:
        self._file.close()


def _is_ours(path: Path, recogniser: Recogniser) -> bool:
    try:
        return path.is_file() and not path.is_symlink() and recogniser(path)
    except (OSError, ValueError, LookupError, GbnetError):
        return False


def _moves(source: Path, target: Path) -> Iterator[tuple[Path, Path]]:
    """Pair what is in `source` with its place in `target`, merging folders that are in both."""
    for path in sorted(source.iterdir()):
        place = target / path.name
        if path.is_dir() and place.is_dir() and not place.is_symlink():
            yield from _moves(path, place)
        else:
            yield path, place


def _sync(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as file:
            os.fsync(file.fileno())


@contextmanager
def _scratch_folder(folder: Path) -> Iterator[Path]:
    """Make a hidden folder within `folder`, so that a rename never crosses file systems.

    Its owner holds a lock in it, which tells it from those of killed runs. They are removed.
    """
    with ExitStack() as stack:
        for missing in reversed([p for p in (folder, *folder.parents) if not p.exists()]):
            missing.mkdir(exist_ok=True)
            stack.callback(_remove_if_empty, missing)
        for other in folder.glob(f"{_PARTIAL}*/{_LOCK}"):
            with suppress(OSError), other.open("r+b") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(other.parent)
        scratch = Path(tempfile.mkdtemp(prefix=_PARTIAL, dir=folder))
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        own = stack.enter_context((scratch / "locking").open("wb"))
        with suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(own, fcntl.LOCK_EX)
            (scratch / "locking").rename(scratch / _LOCK)
        yield scratch


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
