"""What the back ends need to know of a graph's tensors. Shapes leave out the batch axis."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence

from gbnet_ros.errors import ModelError
from gbnet_ros.inference.bundle import Contract


def points_per_sample(shapes: Iterable[Sequence[int]]) -> int:
    """Measure a sample's work by the feature vectors in its largest input: N for [N, C]."""
    return max(math.prod(shape[:-1]) for shape in shapes)


def check_tensors(
    contract: Contract, inputs: Mapping[str, Sequence[object]], outputs: Collection[str]
) -> None:
    """Refuse a graph whose tensors are not its manifest's. An axis that is not fixed fits any."""

    def fits(actual: Sequence[object], declared: Sequence[int]) -> bool:
        return len(actual) == len(declared) and all(
            size == wanted or not (isinstance(size, int) and size > 0)
            for size, wanted in zip(actual, declared, strict=True)
        )

    if not (
        set(inputs) == set(contract.inputs)
        and all(fits(inputs[name], shape) for name, shape in contract.inputs.items())
        and set(contract.outputs) <= set(outputs)
    ):
        raise ModelError(
            f"the graph maps {dict(inputs)} to {list(outputs)}, but its manifest declares "
            f"{contract.inputs} and {list(contract.outputs)}: export the bundle again"
        )
