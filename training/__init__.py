"""Offline training, installed as `gbnet_training`: the only place that imports torch."""
