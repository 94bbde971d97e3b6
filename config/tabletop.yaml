# A depth camera over a table. docs/parameters.md lists every key and its default.
scene: tabletop
model: ""
crop: {min_range_m: 0.05, max_range_m: 3.0}
ground: {thickness_m: 0.007}
grid: {resolution_m: 0.01, size_m: 4.0, max_gap_m: 0.05}
