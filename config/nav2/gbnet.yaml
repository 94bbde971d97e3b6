# The node's side of nav2_params.yaml: pass it as params_file. See docs/planners.md.
frames:
  fixed: odom
  publish_fixed: true
