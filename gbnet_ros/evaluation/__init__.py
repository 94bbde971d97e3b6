"""Labelled data sets and the metrics that score results against them."""
