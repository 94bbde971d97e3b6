from contextlib import closing

import pytest
import rclpy
from ros.rig import Rig


@pytest.fixture(scope="session")
def ros():
    if not rclpy.ok():
        rclpy.init()


@pytest.fixture
def rig(ros):
    with closing(Rig()) as rig:
        yield rig
