"""The layouts of public data sets, for evaluation and for training."""

__all__ = ["catalogue", "kitti", "labelled_sets", "pandaset", "semantickitti", "sunrgbd", "truth"]
