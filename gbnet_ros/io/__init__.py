"""Reading: PointCloud2, bags and cloud files."""

__all__ = ["bags", "files", "pointcloud2", "recordings", "salvage", "types"]
