import io
import struct

import numpy as np
import pytest
from helpers import cuboid
from plyfile import PlyData, PlyElement
from pypcd4 import Encoding, PointCloud

from gbnet_ros.errors import InputError
from gbnet_ros.io.files import SUFFIXES, read_cloud

XYZ = cuboid((-9, -9, -2), (9, 9, 2), 200)
FAR = XYZ + np.array([4e5, 5e6, 100])


def records(xyz, kind="f4"):
    rows = np.zeros(len(xyz), [("red", "u1"), *((axis, kind) for axis in "zxy")])
    rows["x"], rows["y"], rows["z"] = xyz.T
    return rows


def table(separator=",", heading=None, xyz=XYZ, form="{:.5f}".format):
    rows = [separator.join(map(form, row)) for row in xyz.tolist()]
    return "\n".join([heading, *rows] if heading else rows) + "\n"


def saved(suffix):
    """Return a whole file of one kind."""
    content = io.BytesIO()
    if suffix == ".pcd":
        PointCloud.from_xyz_points(XYZ).save(content, Encoding.BINARY)
    elif suffix == ".ply":
        PlyData([PlyElement.describe(records(XYZ), "vertex")]).write(content)
    elif suffix == ".npy":
        np.save(content, XYZ)
    elif suffix == ".bin":
        content.write(np.column_stack([XYZ, np.ones(200, "f4")]).tobytes())
    else:
        content.write(table().encode())
    return content.getvalue()


def refusal(path, content=None):
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InputError, match=path.name) as error:
        read_cloud(path)
    assert "\n" not in str(error.value)
    return str(error.value)


@pytest.mark.parametrize("encoding", [Encoding.ASCII, Encoding.BINARY, Encoding.BINARY_COMPRESSED])
def test_pcd_is_read_whole_or_refused(tmp_path, encoding):
    path = tmp_path / "a.pcd"
    PointCloud.from_xyz_points(XYZ.round(1)).save(path, encoding)
    assert read_cloud(path).xyz == pytest.approx(XYZ.round(1), abs=1e-5)
    path.write_bytes(path.read_bytes()[:-120])
    with pytest.raises(InputError, match=r"a\.pcd"):
        read_cloud(path)


every_encoding = pytest.mark.parametrize(
    "encoding", [Encoding.ASCII, Encoding.BINARY, Encoding.BINARY_COMPRESSED]
)


def pcd(encoding):
    content = io.BytesIO()
    PointCloud.from_xyz_points(XYZ.round(0)).save(content, encoding)
    assert f"DATA {encoding.value}\n".encode() in content.getvalue()
    return content.getvalue()


@every_encoding
@pytest.mark.parametrize("declared", [0, 10, 199])
def test_a_pcd_that_holds_more_points_than_it_declares_is_refused(tmp_path, encoding, declared):
    content = pcd(encoding).replace(b" 200\n", b" %d\n" % declared, 2)
    assert f"promises {declared} points and holds" in refusal(tmp_path / "a.pcd", content)


@every_encoding
def test_two_pcd_files_joined_are_refused(tmp_path, encoding):
    assert "promises 200 points and holds" in refusal(tmp_path / "a.pcd", pcd(encoding) * 2)


@every_encoding
def test_pcls_empty_fields_and_trailing_zeros_are_no_damage(tmp_path, encoding):
    content = pcd(encoding) + bytes(4096)
    for key, word in ((b"FIELDS", b"_"), (b"SIZE", b"1"), (b"TYPE", b"U"), (b"COUNT", b"0")):
        content = content.replace(key, key + b" " + word, 1)
    (tmp_path / "a.pcd").write_bytes(content)
    assert np.array_equal(read_cloud(tmp_path / "a.pcd").xyz, XYZ.round(0))


@pytest.mark.parametrize(("text", "order"), [(True, "="), (False, "<"), (False, ">")])
@pytest.mark.parametrize("after", ["", "camera", "face", "face camera"])
def test_a_ply_that_holds_more_points_than_it_declares_is_refused(tmp_path, text, order, after):
    tables = {
        "vertex": records(XYZ),
        "camera": records(XYZ[:1]),  # as PCL writes one
        "face": np.array([(np.arange(n),) for n in (3, 4, 3)], [("vertex_indices", "O")]),
    }
    elements = [PlyElement.describe(tables[name], name) for name in ["vertex", *after.split()]]
    path = tmp_path / "a.ply"
    PlyData(elements, text, order).write(path)
    whole = path.read_bytes()
    assert read_cloud(path).xyz == pytest.approx(XYZ)
    for declared in (0, 10, 199):
        assert "hold" in refusal(path, whole.replace(b"vertex 200", b"vertex %d" % declared))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", " \n") + "\n\n",
        lambda text: text.replace(" ", "\t"),
    ],
    ids=["crlf", "cr", "bom", "trailing blanks", "tabs"],
)
def test_ascii_pcd_as_editors_save_it(tmp_path, change):
    path = tmp_path / "a.pcd"
    PointCloud.from_xyz_points(XYZ).save(path, Encoding.ASCII)
    path.write_bytes(change(path.read_text()).encode())
    assert read_cloud(path).xyz == pytest.approx(XYZ, abs=1e-5)


@pytest.mark.parametrize("content", [b"", b"\0" * 100, b"garbage\n" * 3])
@pytest.mark.parametrize("name", [f"a{suffix}" for suffix in SUFFIXES])
def test_empty_and_cut_files_are_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        read_cloud(tmp_path / name)


def test_five_floats_a_point_are_not_misread_as_four(tmp_path):
    rings = np.arange(len(XYZ)) % 32
    for name in ("a.pcd.bin", "renamed.bin"):
        np.column_stack([XYZ, 3 * rings, rings]).astype("<f4").tofile(tmp_path / name)
        assert np.array_equal(read_cloud(tmp_path / name).xyz, XYZ)


@pytest.mark.parametrize(("text", "order"), [(True, "="), (False, "<"), (False, ">")])
@pytest.mark.parametrize(("xyz", "kind"), [(XYZ, "f4"), (FAR, "f8")], ids=["near", "in a map"])
def test_ply_as_an_independent_library_writes_it(tmp_path, text, order, xyz, kind):
    faces = PlyElement.describe(np.array([([0, 1, 2],)], [("vertex_indices", "i4", 3)]), "face")
    PlyData([PlyElement.describe(records(xyz, kind), "vertex"), faces], text, order, ["x"]).write(
        tmp_path / "a.ply"
    )
    assert np.abs(read_cloud(tmp_path / "a.ply").xyz - xyz).max() < 1e-6


@pytest.mark.parametrize(
    "array",
    [
        XYZ,
        FAR,
        XYZ.T,
        np.hstack([XYZ, XYZ]),
        XYZ.reshape(10, 20, 3),
        records(XYZ),
        np.asfortranarray(XYZ).astype(">f4"),
    ],
)
def test_arrays_of_the_usual_shapes(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    cloud = read_cloud(tmp_path / "a.npy")
    assert np.array_equal(cloud.xyz, FAR if array is FAR else XYZ)
    assert cloud.rows == (10 if array.ndim == 3 else 1)


def test_an_array_file_that_holds_more_than_it_declares_is_refused(tmp_path):
    assert "holds more" in refusal(tmp_path / "a.npy", saved(".npy") * 2)


def test_a_pickle_in_an_array_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    np.save(tmp_path / "a.npy", np.array([Trap()]))
    refusal(tmp_path / "a.npy")
    assert not (tmp_path / "ran").exists()


TABLES = {
    "plain": table(" "),
    "aligned": table("  ", form="{:10.5f}".format),
    "comma and space": table(", ", "x, y, z"),
    "tabs": table("\t", "X\tY\tZ"),
    "bom and crlf": "\ufeff" + table(",", "x,y,z").replace("\n", "\r\n"),
    "cr": table().replace("\n", "\r"),
    "german": table(";", "x;y;z").replace(".", ","),
    "decimal commas and spaces": table(" ").replace(".", ","),
    "quoted": table(",", '"x","y","z"', form='"{:.5f}"'.format).replace(".", ","),
    "exponents": table(" ", form="{:+.7E}".format),
    "cloudcompare": table(",", "//X,Y,Z\n200"),
    "numpy": table(" ", "# x y z"),
    "paraview": table(",", '"Points:0","Points:1","Points:2"'),
    "reordered": table(",", "i,z,x,y", np.column_stack([XYZ[:, 0] * 0, XYZ[:, [2, 0, 1]]])),
    "pandas": ",x,y,z,name\n"
    + "".join(f"{n},{x},{y},{z},a b\n" for n, (x, y, z) in enumerate(XYZ)),
    "millimetres": table(",", "x (mm),y (mm),z (mm)", XYZ * 1000),
    "title and empty rows": "Scan of 2 May\n,,\n" + table(",", "x,y,z") + ",,\n\n",
    "trailing separators": table(";", "x;y;z").replace("\n", ";\n"),
    "typeset minus": table().replace("-", "\u2212"),
}


@pytest.mark.parametrize("name", TABLES)
def test_text_as_people_save_it(tmp_path, name):
    (tmp_path / "a.csv").write_bytes(TABLES[name].encode())
    assert read_cloud(tmp_path / "a.csv").xyz == pytest.approx(XYZ, abs=2e-5)


def test_empty_cells_are_missing_returns(tmp_path):
    (tmp_path / "a.csv").write_text(",x,y,z\n0,1,2,3\n1,,,\n2,4,5,6\n")
    assert np.isnan(read_cloud(tmp_path / "a.csv").xyz).all(1).tolist() == [False, True, False]


def test_text_in_a_maps_frame_keeps_its_millimetres(tmp_path):
    (tmp_path / "a.xyz").write_text(table(" ", xyz=FAR))
    assert np.abs(read_cloud(tmp_path / "a.xyz").xyz - FAR).max() < 1e-5


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (table().encode("utf-16"), "UTF-16"),
        (table(",", "x,y,z").replace(".", ",").encode(), "semicolons"),
        (table(",").replace(".", ",").encode(), "decimal commas"),
        (b"x,y,z\n1,2,3\n#N/A,2,3\n", "line 3"),
        (b"x,y,z\n1.5 m,2,3\n4,5,6\n", "line 2"),
        ((table() + "1.5,2").encode(), "line 201"),
        (b"x;y;z\n1;2;3\n1.234,5;2;3\n", "line 3 .*1.234,5"),
        ("".join(f"{n} 1.5 2.5 3.5\n" for n in range(9)).encode(), "row number"),
    ],
    ids=[
        "utf-16",
        "commas twice",
        "commas twice, no heading",
        "error cell",
        "first row",
        "cut",
        "thousands",
        "numbered",
    ],
)
def test_ambiguous_text_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_cloud(tmp_path / "a.csv")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_cut_file_is_refused(tmp_path, suffix):
    refusal(tmp_path / f"a{suffix}", saved(suffix)[:-14])


@pytest.mark.parametrize("named", [".pcd", ".ply", ".npy", ".bin", ".csv"])
@pytest.mark.parametrize("real", [".pcd", ".ply", ".npy", ".bin", ".csv"])
def test_a_mislabelled_file_is_refused(tmp_path, real, named):
    content = saved(real)
    if real == named:
        (tmp_path / f"a{named}").write_bytes(content)
        assert read_cloud(tmp_path / f"a{named}").xyz == pytest.approx(XYZ, abs=1e-5)
    else:
        refusal(tmp_path / f"a{named}", content[: len(content) // 16 * 16])


@pytest.mark.parametrize(
    "array",
    [XYZ, np.hstack([XYZ, XYZ]), FAR[:, [0, 1, 2, 2]]],
    ids=["3 floats", "6 floats", "doubles"],
)
def test_a_bin_in_another_layout_is_refused(tmp_path, array):
    assert "another layout" in refusal(tmp_path / "a.bin", array.tobytes())


def test_oversized_files_are_refused_by_their_headers(tmp_path):
    for suffix in (".pcd", ".ply"):
        content = saved(suffix)
        assert "10,000,000" in refusal(
            tmp_path / f"a{suffix}", content.replace(b" 200\n", b" 9000000000\n")
        )
        assert "too short" in refusal(
            tmp_path / f"a{suffix}", content.replace(b" 200\n", b" 9000000\n")
        )
        assert "header" in refusal(
            tmp_path / f"a{suffix}", b"ply\n" + b"comment\n" * 9000 + content
        )
    header = saved(".pcd").split(b"DATA")[0]
    refusal(
        tmp_path / "a.pcd",
        header + b"DATA binary_compressed\n" + struct.pack("<II", 4, 2**32 - 1) + bytes(4),
    )
    refusal(tmp_path / "a.pcd", saved(".pcd").replace(b"COUNT 1", b"COUNT 999999999"))
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", "f4", (10**8, 3))
    with (tmp_path / "a.bin").open("wb") as file:
        file.truncate(16 * 10**9)
    (tmp_path / "a.xyz").write_text("1 2 3\n" * (10**7 + 1))
    for name in ("a.npy", "a.bin", "a.xyz"):
        assert "10,000,000" in refusal(tmp_path / name)
        (tmp_path / name).unlink()


@pytest.mark.parametrize("suffix", SUFFIXES[:5])
def test_damage_anywhere_gives_a_cloud_or_a_refusal(tmp_path, suffix):
    rng, path, refused = np.random.default_rng(0), tmp_path / f"a{suffix}", 0
    for _ in range(60):
        content = bytearray(saved(suffix))
        content[rng.integers(200)] = rng.integers(256)
        path.write_bytes(content[: len(content) - rng.choice([0, rng.integers(len(content))])])
        try:
            assert read_cloud(path).xyz.shape[1:] == (3,)
        except InputError:
            refused += 1
    assert refused > 5
