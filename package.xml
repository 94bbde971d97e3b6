<?xml version="1.0"?>
<?xml-model href="http://download.ros.org/schema/package_format3.xsd" schematypens="http://www.w3.org/2001/XMLSchema"?>
<package format="3">
  <name>gbnet_ros</name>
  <version>0.3.0</version>
  <description>
    Named, tracked 3D boxes and point labels from LiDAR and depth clouds, by GBNet and PAE in
    TensorRT or ONNX Runtime. The code is Apache-2.0. The weights in models/ were trained on data for
    non-commercial use only; docs/training.md says how to retrain them.
  </description>
  <maintainer email="maintainers@gbnet-ros.invalid">gbnet_ros maintainers</maintainer>
  <license file="LICENSE">Apache-2.0</license>
  <license>Non-commercial use only (the weights in models/)</license>

  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <!-- Result bags are MCAP, which stock Humble's `ros2 bag` cannot read. -->
  <exec_depend>rosbag2_storage_mcap</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>vision_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>
  <!-- The other Python libraries are missing from apt or too old there: see docs/install.md. -->
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-venv</exec_depend>
  <exec_depend>python3-yaml</exec_depend>

  <test_depend>python3-pytest</test_depend>
  <test_depend>sensor_msgs_py</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
