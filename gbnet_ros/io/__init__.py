"""Reading: sensors' messages, bags and cloud files."""

__all__ = [
    "bags",
    "compressed",
    "depth_images",
    "files",
    "pointcloud2",
    "recordings",
    "salvage",
    "sensor_messages",
    "types",
]
