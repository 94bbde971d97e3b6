# Stands in for the Livox driver's type of this name.
std_msgs/Header header
