import subprocess
import sys
from contextlib import closing

from gbnet_ros.utils.memory import PeakMemory, resident_mb


def test_the_peak_is_the_childs_own_and_outlasts_it():
    program = "import time; block = b'x' * 100_000_000; time.sleep(0.3); del block; time.sleep(0.1)"
    child = subprocess.Popen([sys.executable, "-c", f"input(); {program}"], stdin=subprocess.PIPE)
    with closing(PeakMemory(child.pid)) as peak:
        child.communicate(b"\n")
    assert 100 < peak.mb < 150
    assert resident_mb(child.pid) == 0
