"""A cloud in, a result out. The node, the commands and the benchmarks all come through here."""

import difflib

import numpy as np

from gbnet_ros.cloud import Cloud, check_size
from gbnet_ros.config import Config, CropConfig, load_config
from gbnet_ros.detection.registry import open_detector
from gbnet_ros.errors import ConfigError
from gbnet_ros.geometry.transforms import Transforms
from gbnet_ros.outputs.results import ResultBuilder
from gbnet_ros.preprocess import precipitation
from gbnet_ros.preprocess.preprocessor import ENVIRONMENTS, Preprocessor, preprocess
from gbnet_ros.preprocess.sensor_pose import locate_sensor
from gbnet_ros.result import Result
from gbnet_ros.segmentation.assignment import assign_points
from gbnet_ros.segmentation.semantics import SemanticLabeller
from gbnet_ros.tracking.stage import TrackingStage
from gbnet_ros.utils.timing import StageTimer

#: The settings that need a new `Pipeline`.
FIXED_KEYS = (
    *("scene", "detector", "model", "vote_model", "scene_model", "part_model"),
    *("backend", "precision", "threads"),
)
_WARM_UP_SHRINKAGE = 1.4  # the power of the scale that brings the cloud within each preset's range


class Pipeline:
    """Successive clouds are one sequence, until `reset`. Only one thread may `process`."""

    def __init__(self, config: Config | None = None, *, transform_wait_s: float = 0.0) -> None:
        self.config = config = config or load_config()
        self._environment, self._wait_s = ENVIRONMENTS[config.scene], transform_wait_s
        self._detector = detector = open_detector(config)
        self._labeller = SemanticLabeller(config)
        self._results = ResultBuilder(config, detector.class_map, self._labeller.names)
        self.backend = detector.backend.name if detector.backend else "none"
        self.backend_report = detector.backend_report
        self.legend = self._results.legend
        self.transforms = Transforms()
        self.configure(config)
        self._warm_up()

    def process(self, cloud: Cloud) -> Result:
        config, timer = self.config, StageTimer(cloud.decode_ms)
        check_size("the cloud", len(cloud.xyz))
        pose = locate_sensor(cloud, self.transforms, config, self._environment, self._wait_s)
        frame = self._preprocessor.run(cloud, pose, config, timer)
        semantics = self._labeller.label(frame, timer)
        candidates = self._detector.detect(frame, semantics.shell, timer)
        instances = assign_points(frame, semantics, candidates, self._detector.class_map, timer)
        instances, tracked = self._tracking.update(cloud, pose, frame, instances, self.transforms)
        self._preprocessor.observe_tracks(frame, tracked.ids, tracked.boxes)
        timer.lap("track")
        return self._results.build(cloud, pose, frame, semantics, instances, tracked, timer)

    def configure(self, config: Config) -> None:
        """Change settings between clouds, from any thread."""
        for key in FIXED_KEYS:
            if getattr(config, key) != getattr(self.config, key):
                raise ConfigError(f"'{key}' cannot change while models are loaded: start again")
        names = self._detector.class_map.names
        for name in set(config.objects.classes) - set(names):
            nearest = difflib.get_close_matches(name, names, n=1, cutoff=0)[0]
            raise ConfigError(
                f"objects.classes names '{name}', which the model lacks: did you mean '{nearest}'?"
            )
        self.config = config

    def reset(self) -> None:
        """Forget all tracks, the ground, and the robot's body."""
        self._preprocessor = Preprocessor()
        self._tracking = TrackingStage(self._detector.class_map)

    def _warm_up(self) -> None:
        """Run every compiled loop and the engines, so that the first real cloud is on time."""
        rng, config = np.random.default_rng(0), self.config
        floor = rng.uniform((-5, -5, -1.7), (8, 5, -1.699), (12_000, 3))
        block = rng.uniform((4, 2, -1.6), (8, 3.7, -0.3), (3000, 3))
        roof = rng.uniform((-1, -0.5, -0.35), (1, 0.5, -0.3), (300, 3))
        xyz = np.vstack([floor, block, roof]) / self._environment.scale**_WARM_UP_SHRINKAGE
        self.config = config.model_copy(update={"crop": CropConfig(min_range_m=0)})
        self.reset()
        for stamp in (1, 2):
            self.warm_up_result = self.process(Cloud(xyz, stamp_ns=stamp))
        preprocess(xyz, Config(scene="room"))  # A LiDAR falls back on this indoors.
        precipitation.warm_up()
        self.config = config
        self.reset()
