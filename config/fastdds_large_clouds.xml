<?xml version="1.0" encoding="UTF-8"?>
<!--
  Gives Fast DDS a 64 MB shared-memory segment, so that large clouds on one host are not lost or
  late. It matters in the process that PUBLISHES them: see docs/troubleshooting.md.
  It adds no network transport, so ROS's own discovery settings keep their meaning.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shm</transport_id>
      <type>SHM</type>
      <segment_size>67108864</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_clouds" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_shm</transport_id>
      </userTransports>
      <useBuiltinTransports>true</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
