"""Class names as data sets and other detectors spell them."""

from collections.abc import Iterable, Mapping

from gbnet_ros.datasets.truth import UNLABELLED

_ALIASES = {
    "car": "van suv vehicle automobile regular_vehicle vehicle_car",
    "truck": "bus tram lorry trailer vehicle_truck vehicle_bus vehicle_bus_rigid",
    "pedestrian": "person people human person_sitting human_pedestrian_adult "
    "human_pedestrian_child",
    "cyclist": "bicyclist motorcyclist biker rider",
    "sofa": "couch",
    "night_stand": "nightstand bedside_table",
    "bookshelf": "bookcase",
    "unknown": "misc",
    UNLABELLED: "dontcare dont_care unlabelled ignore",
}
_USUAL = {alias: name for name, aliases in _ALIASES.items() for alias in aliases.split()}


class Names:
    """Brings both sides to one spelling, and remembers what it changed."""

    def __init__(self, renames: Mapping[str, str], known: Iterable[str] = ()) -> None:
        self._renames = {_plain(old): new for old, new in renames.items()}
        self._known = {_plain(name): name for name in known}
        self.changed: dict[str, str] = {}

    def __call__(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(map(self._one, names))

    def _one(self, name: str) -> str:
        plain = _plain(self._renames.get(_plain(name), name))
        # A model that has a class `van` is scored on vans.
        usual = self._known.get(plain) or _USUAL.get(plain, plain)
        if usual != name:
            self.changed[name] = usual
        return usual


def _plain(name: str) -> str:
    return "_".join(name.lower().replace(".", " ").replace("-", " ").split())
