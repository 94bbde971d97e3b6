"""A ray-cast LiDAR in procedural streets. It needs no torch."""
