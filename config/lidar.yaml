# Any LiDAR, at any mount. docs/parameters.md lists every key and its default.
model: lidar
scene_model: auto
