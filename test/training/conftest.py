import h5py
import numpy as np
import pytest


def write(path, **arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(arrays)


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    """The sets' real layouts. Class 0 is tall along y, class 1 flat; part 1 is the top."""
    root, rng = tmp_path_factory.mktemp("generated"), np.random.default_rng(0)

    def shapes(count):
        labels = np.arange(count, dtype=np.uint8) % 2
        points = (
            rng.uniform(-1, 1, (count, 80, 3))
            * np.array([[0.2, 1, 0.2], [1, 0.1, 1]])[labels, None]
        )
        return points.astype("f4"), labels

    for split, theirs, count in (("train", "training", 96), ("test", "test", 20), ("val", "", 10)):
        points, labels = shapes(count)
        folder = root / "modelnet40_ply_hdf5_2048"
        write(folder / f"ply_data_{split}0.h5", data=points, label=labels[:, None])
        (folder / f"{split}_files.txt").write_text(f"data/{folder.name}/ply_data_{split}0.h5\r\n")
        write(
            root / f"h5_files/main_split/{theirs}_objectdataset_augmentedrot_scale75.h5",
            data=points,
            label=labels,
        )
        folder = root / "shapenet_part_seg_hdf5_data"
        write(
            folder / f"{split}0.h5",
            data=points,
            label=labels[:, None],
            pid=4 * labels[:, None] + (points[..., 1] > 0),
        )
        (folder / f"{split}_hdf5_file_list.txt").write_text(f"{split}0.h5\n")
    folder, blocks = (
        root / "indoor3d_sem_seg_hdf5_data",
        rng.uniform(0, 1, (60, 80, 9)).astype("f4"),
    )
    write(folder / "ply_data_all_0.h5", data=blocks, label=(blocks[..., 2] < 0.5).astype("u1"))
    (folder / "all_files.txt").write_text(f"{folder.name}/ply_data_all_0.h5\n")
    (folder / "room_filelist.txt").write_text(
        "".join(f"Area_{1 + n // 10}_office_{n // 5}\n" for n in range(60))
    )
    return root


@pytest.fixture(scope="session")
def tiny():
    """Settings that shrink any recipe to seconds."""
    return {
        "data.points": 32,
        "network.gbnet.neighbours": 4,
        "network.gbnet.widths": [8],
        "network.gbnet.embedding": 16,
        "network.pae.widths": [8, 8],
        "network.pae.embedding": 16,
        "network.pae.transform": [8],
        "network.pae.partners": 8,
        "network.head.widths": [16],
        "schedule.epochs": 2,
        "schedule.batch_size": 8,
    }
