from dataclasses import replace

from gbnet_ros.cloud import Cloud
from gbnet_ros.io.types import deserialise
from gbnet_ros.outputs.messages import OUTPUTS


def test_an_arrow_shows_half_a_second_of_travel_over_the_ground(pipeline, simulated):
    result = pipeline.process(Cloud(simulated[1].xyz))
    car = next(found for found in result.objects if found.name == "car")
    parked = car._replace(id=1, velocity=(-8, 0, 0), moving=False, ground_velocity=(0, 0, 0))
    driving = car._replace(id=2, velocity=(-2, 0, 0), moving=True, ground_velocity=(6, 0, 0))
    output = OUTPUTS["markers"]
    message = deserialise(output.serialise(replace(result, objects=[parked, driving])), output.kind)
    (arrow,) = (marker for marker in message.markers if marker.ns == "velocities")
    assert (arrow.id, arrow.points[1].x) == (2, 3)
