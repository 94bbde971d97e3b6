"""Clouds in, results out: messages, bags and files. Nothing here needs ROS."""
