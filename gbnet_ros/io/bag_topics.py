"""Which of a bag's topics hold its sensors' views."""

from gbnet_ros.errors import InputError
from gbnet_ros.io import compressed, depth_images, livox, sensor_messages
from gbnet_ros.io.bags import BagReader, content
from gbnet_ros.io.compressed import COMPRESSED
from gbnet_ros.io.depth_images import CAMERA_INFO, IMAGE
from gbnet_ros.io.sensor_messages import Cameras, sensor_topics
from gbnet_ros.io.types import CLOUD


def choose_topics(bag: BagReader, asked: list[str]) -> tuple[list[str], tuple[str, ...]]:
    """Return the topics that were asked for, or else the bag's one sensor's; and warnings."""
    warnings: tuple[str, ...] = ()
    if asked:
        chosen = list(dict.fromkeys(_find(bag, name) for name in asked))
    else:
        offers = _offers(bag)
        # The plainest kind is the one that a driver made for its users.
        if not (chosen := next(filter(None, offers), [])):
            raise InputError(_nothing_to_read(bag))
        if len(chosen) > 1:
            raise InputError(f"several cloud topics; {_listing(bag, offers)}")
        warnings = tuple(
            f"{name} may be another sensor, and is not read: to merge it, name both with --topic"
            for name in offers[1] + offers[2]
            if chosen[0] not in (name, name.rpartition("/")[0])
        )
    for topic in chosen:
        _check(bag, topic)
    return chosen, warnings


def _offers(bag: BagReader) -> list[list[str]]:
    """List the topics with PointCloud2, compressed clouds, Livox's, depth images, and labels."""
    clouds = bag.topics(CLOUD)
    # point_cloud_transport offers the same cloud with every codec.
    packed = [name for name in bag.topics(COMPRESSED) if not _problem(bag, name)]
    return [
        sensor_topics(clouds),
        list({name.rpartition("/")[0] or name: name for name in packed}.values()),
        sorted(name for name, kind in bag.kinds.items() if livox.is_livox(kind)),
        [name for name in bag.topics(IMAGE) if _holds_depth(bag, name)],
        [name for name in clouds if name.endswith("/labeled_points")],
    ]


def _holds_depth(bag: BagReader, topic: str) -> bool:
    record = bag.first(topic)
    try:
        return record is not None and depth_images.is_depth(content(record), topic)
    except InputError:
        return False


def _find(bag: BagReader, asked: str) -> str:
    for name, kind in bag.kinds.items():
        if name.strip("/") == asked.strip("/"):
            if sensor_messages.is_readable(kind):
                return name
            if remedy := sensor_messages.remedy(name, kind):
                raise InputError(f"in {bag.path}, {remedy}")
    if any(offers := _offers(bag)):
        raise InputError(f"no PointCloud2 on {asked}; {_listing(bag, offers)}")
    raise InputError(_nothing_to_read(bag))


def _check(bag: BagReader, topic: str) -> None:
    if not bag.counts[topic]:
        raise InputError(f"{bag.path} has no message on {topic}: record it again, or pass --topic")
    if problem := _problem(bag, topic):
        raise InputError(f"in {bag.path}, {problem}")


def _problem(bag: BagReader, topic: str) -> str:
    """Say why no message of a topic could be read, if its first one shows that."""
    kind = bag.kinds[topic]
    if kind not in (COMPRESSED, IMAGE):
        return ""
    if (record := bag.first(topic)) is None:
        return f"{topic} has no message"
    try:
        message = content(record)
    except InputError:
        return ""  # One damaged message says nothing of the others.
    try:
        if kind == COMPRESSED:
            compressed.codec_of(message, topic)
        else:
            depth_images.check_encoding(message, topic)
            infos = depth_images.info_topics(topic, bag.topics(CAMERA_INFO))
            Cameras(filter(None, map(bag.first, infos))).info_of(message, topic)
    except InputError as error:
        return str(error)
    return ""


def _listing(bag: BagReader, offers: list[list[str]]) -> str:
    names = ", ".join(name for offer in offers for name in offer)
    return f"{bag.path} has {names}: pass one as --topic, or several to merge them"


def _nothing_to_read(bag: BagReader) -> str:
    remedies = [sensor_messages.remedy(name, kind) for name, kind in bag.kinds.items()]
    remedies += [_problem(bag, name) for name in bag.topics(COMPRESSED) if bag.counts[name]]
    if remedy := next(filter(None, remedies), ""):
        return f"in {bag.path}, {remedy}"
    return (
        f"{bag.path} has no PointCloud2 topic or depth image, only "
        f"{', '.join(sorted(bag.kinds)) or 'none'}: " + "; ".join(["record one", *bag.warnings])
    )
