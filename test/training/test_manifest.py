import pytest
from pydantic import ValidationError

from gbnet_ros.inference.bundle import Manifest

PLAIN = {
    "task": "classify",
    "classes": ["box", "ball"],
    "points": 16,
    "format_version": 1,
    "network": "gbnet",
    "sha256": "0",
}


def measured(share, labels=1000):
    return {"share": share, "labels": labels, "samples": "held_back"}


@pytest.mark.parametrize(
    ("reduced", "agreement", "served"),
    [
        ({"fp16": "1"}, {"fp16": measured(0.99)}, "fp16"),
        ({"fp16": "1"}, {"fp16": measured(0.989)}, "float32"),
        ({"fp16": "1"}, {"fp16": measured(1.0, labels=5)}, "float32"),
        ({"fp16": "1"}, {}, "float32"),
        ({}, {"fp16": measured(1.0)}, "float32"),
        ({"fp16": "1", "int8": "2"}, {"int8": measured(1.0)}, "float32"),
    ],
)
def test_auto_serves_only_an_fp16_graph_that_is_known_to_keep_its_labels(
    reduced, agreement, served
):
    assert Manifest(**PLAIN, reduced=reduced, agreement=agreement).auto_precision == served


def test_tensors_follow_from_the_task_unless_they_are_declared():
    usual = Manifest(**PLAIN, cues=True, boxed=["box"])
    assert (usual.inputs, usual.outputs) == (
        {"points": (16, 3), "cues": (19,)},
        ("logits", "boxes"),
    )
    declared = Manifest(
        **PLAIN, input_shapes={"pillars": [64, 8, 4], "cells": [64]}, output_names=["heat", "sizes"]
    )
    stored = Manifest.model_validate_json(declared.model_dump_json())
    assert list(stored.inputs.items()) == [("pillars", (64, 8, 4)), ("cells", (64,))]
    assert stored.outputs == ("heat", "sizes")


def test_a_declared_tensor_with_an_empty_axis_is_refused():
    with pytest.raises(ValidationError, match="input_shapes"):
        Manifest(**PLAIN, input_shapes={"pillars": [0, 4]})
