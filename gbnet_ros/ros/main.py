"""The `gbnet_node` executable."""

import os
import signal
import sys

from gbnet_ros.errors import GbnetError
from gbnet_ros.utils.memory import keep_freed_memory


def main() -> None:
    # Imports take seconds, and nothing needs tidying until they are over.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os._exit(0))
    keep_freed_memory()
    try:
        from gbnet_ros.ros.node import serve
    except ModuleNotFoundError as error:
        sys.exit(
            f"gbnet_node: no module {error.name} in {sys.executable}: source ROS 2, and follow "
            "docs/install.md"
        )
    try:
        sys.exit(serve())
    except GbnetError as error:
        sys.exit(f"gbnet_node: {error}")


if __name__ == "__main__":
    main()
