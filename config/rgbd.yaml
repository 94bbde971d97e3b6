# A depth camera in a room. docs/parameters.md lists every key and its default.
scene: room
detector: votes
model: rooms_clusters
vote_model: rooms_votes
scene_model: rooms_scene
crop: {min_range_m: 0.1, max_range_m: 12.0}
ground: {thickness_m: 0.03}
clusters: {min_points: 8}
objects: {min_score: 0.4}
grid: {resolution_m: 0.05, size_m: 16.0, max_gap_m: 0.5}
