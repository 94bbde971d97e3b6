"""Write a simulated street drive as a ROS 2 bag: `python -m gbnet_training.simulation BAG`."""

import sys
from pathlib import Path

from .recording import record_drive

if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
    sys.exit("usage: python -m gbnet_training.simulation BAG, where BAG does not exist yet")
record_drive(Path(sys.argv[1]))
