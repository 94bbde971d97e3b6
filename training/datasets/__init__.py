"""Training samples from public data sets and from the simulator."""
