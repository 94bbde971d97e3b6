"""What `gbnet bench` measures."""
