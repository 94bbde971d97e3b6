# Merge these sections into your Nav2 parameters, and start the node with gbnet.yaml beside this file.
# Put in your own robot_radius, frames and sensor topic. See docs/planners.md.
local_costmap:
  local_costmap:
    ros__parameters:
      global_frame: odom
      robot_base_frame: base_link
      robot_radius: 0.3
      update_frequency: 10.0
      publish_frequency: 2.0
      # A static layer resizes a costmap that does not roll.
      rolling_window: true
      width: 12
      height: 12
      resolution: 0.1
      # Or else Nav2 takes unseen space for free.
      track_unknown_space: true
      plugins: [gbnet_layer, inflation_layer]
      gbnet_layer:
        plugin: nav2_costmap_2d::StaticLayer
        map_topic: /gbnet/grid
        # The grid is not latched, and a transient-local subscriber would hear nothing.
        map_subscribe_transient_local: false
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
        inflation_radius: 0.7
        cost_scaling_factor: 3.0
        # The sensor's blind zone is unknown, and the robot is always in it.
        inflate_unknown: true

global_costmap:
  global_costmap:
    ros__parameters:
      global_frame: map
      robot_base_frame: base_link
      robot_radius: 0.3
      resolution: 0.1
      track_unknown_space: true
      plugins: [static_layer, obstacle_layer, inflation_layer]
      static_layer:
        plugin: nav2_costmap_2d::StaticLayer
      obstacle_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        # Nav2 counts heights from the map's z = 0. The node has already left out the ground and
        # what is overhead, on slopes too, so these limits are wide open.
        min_obstacle_height: -1000.0
        max_obstacle_height: 1000.0
        observation_sources: obstacles sensor
        obstacles:
          topic: /gbnet/obstacle_points
          data_type: PointCloud2
          # Ranges count from here, and not from the origin of the cloud's frame, which is odom.
          sensor_frame: base_link
          marking: true
          clearing: false
          obstacle_max_range: 15.0
          min_obstacle_height: -1000.0
          max_obstacle_height: 1000.0
          expected_update_rate: 0.5
        # Where a person has walked on, only the sensor's other rays can clear the marks.
        sensor:
          topic: /points
          data_type: PointCloud2
          marking: false
          clearing: true
          raytrace_max_range: 16.0
          min_obstacle_height: -1000.0
          max_obstacle_height: 1000.0
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
        inflation_radius: 0.7
        cost_scaling_factor: 3.0

collision_monitor:
  ros__parameters:
    base_frame_id: base_link
    odom_frame_id: odom
    cmd_vel_in_topic: cmd_vel_smoothed
    cmd_vel_out_topic: cmd_vel
    source_timeout: 0.5
    polygons: [approach]
    approach:
      type: polygon
      action_type: approach
      footprint_topic: /local_costmap/published_footprint
      time_before_collision: 1.5
      simulation_time_step: 0.1
      # Humble has max_points in its place, and wants one less.
      min_points: 2
    observation_sources: [obstacles]
    obstacles:
      type: pointcloud
      topic: /gbnet/obstacle_points
      min_height: -1000.0
      max_height: 1000.0
