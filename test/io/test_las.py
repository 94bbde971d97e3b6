import struct

import laspy
import numpy as np
import pytest
from helpers import cuboid
from laspy.vlrs.known import GeoKeyDirectoryVlr, GeoKeyEntryStruct, WktCoordinateSystemVlr

from gbnet_ros.errors import InputError
from gbnet_ros.io.files import read_cloud

XYZ = cuboid((-30, -30, 0), (30, 30, 5), 500).astype(float)
UTM = np.array([612_345.0, 5_432_109.0, 310.0])


def write(path, xyz, version="1.4", records=()):
    header = laspy.LasHeader(version=version, point_format=6 if version == "1.4" else 1)
    header.offsets, header.scales = xyz.min(0).round(), np.full(3, 1e-3)
    header.vlrs.extend(records)
    las = laspy.LasData(header)
    las.x, las.y, las.z = xyz.T
    las.write(path)
    return path


@pytest.mark.parametrize(("name", "version"), [("a.las", "1.2"), ("a.LAZ", "1.4")])
def test_map_coordinates_keep_their_millimetres(tmp_path, name, version):
    assert (
        np.abs(read_cloud(write(tmp_path / name, XYZ + UTM, version)).xyz - XYZ - UTM).max() < 6e-4
    )
    assert read_cloud(write(tmp_path / name, XYZ, version)).xyz.dtype == np.float32


def test_a_survey_in_feet_is_given_in_metres(tmp_path):
    keys = GeoKeyDirectoryVlr()
    keys.geo_keys = [GeoKeyEntryStruct(3076, 0, 1, 9002)]
    keys.geo_keys_header.number_of_keys = 1
    wkt = WktCoordinateSystemVlr(
        'COMPD_CS["c",PROJCS["p",GEOGCS["g",UNIT["degree",0.0174]],UNIT["foot",0.3048]],'
        'VERT_CS["v",UNIT["metre",1]]]'
    )
    for record, units_m in ((keys, 0.3048), (wkt, (0.3048, 0.3048, 1))):
        cloud = read_cloud(write(tmp_path / "a.las", XYZ / units_m, records=[record]))
        assert np.abs(cloud.xyz - XYZ).max() < 1e-3


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
def test_a_cut_or_false_file_is_refused(tmp_path, name):
    path = write(tmp_path / name, XYZ, "1.2")
    whole = path.read_bytes()

    def claiming(at, count):
        return whole[:at] + struct.pack("<I", count) + whole[at + 4 :]

    for content, cause in (
        (whole[:-280], "not a whole"),
        (whole[:50], "not a whole"),
        (b"x y z\n" * 90, "LASF"),
        (claiming(100, 2**31), "claims more"),
        (claiming(107, 2**31), "thin or split"),
    ):
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            read_cloud(path)
