"""Checkpoints: one safetensors file, with no pickle, that says what network it holds."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import Field
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from gbnet_ros.errors import ModelError
from gbnet_ros.inference.bundle import Bundle, Contract
from gbnet_ros.outputs.staging import write_whole
from gbnet_ros.utils.settings import Section

from .model import build_model
from .recipe import Recipe

FORMAT_VERSION = 1
WEIGHTS = "weights.safetensors"
_KEY = "gbnet"
_STATE = "state/"


class Record(Section):
    """Everything about a run but its tensors."""

    format_version: int = FORMAT_VERSION
    recipe: Recipe
    contract: Contract
    credit: str
    epoch: int = 0  # completed
    seconds: float = 0.0
    best: float | None = None
    validation: dict[str, float] = Field(default_factory=dict)
    test: dict[str, float] = Field(default_factory=dict)


@dataclass(frozen=True)
class Checkpoint:
    record: Record
    weights: dict[str, Tensor]
    #: The optimiser's, for resuming.
    state: dict[str, Tensor] = field(default_factory=dict)

    def model(self) -> nn.Module:
        model = build_model(self.record.recipe.network, self.record.contract)
        model.load_state_dict(self.weights)
        return model.eval()

    def save(self, path: Path) -> None:
        """Replace `path` in one step, so that a kill leaves the old file or the new one."""
        tensors = self.weights | {_STATE + key: value for key, value in self.state.items()}
        tensors = {key: value.cpu().contiguous() for key, value in tensors.items()}
        write_whole(path, save(tensors, {_KEY: self.record.model_dump_json()}))

    @classmethod
    def of_bundle(cls, name: str) -> "Checkpoint":
        return cls.load(Bundle.load(name).file(WEIGHTS))

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        if not path.is_file():
            raise ModelError(f"no checkpoint {path}: name a file that `gbnet train` wrote")
        try:
            with safe_open(path, "pt") as file:
                fields = json.loads(file.metadata()[_KEY])
                tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
            if fields["format_version"] > FORMAT_VERSION:
                raise ModelError(f"{path} is in a newer checkpoint format: upgrade gbnet_ros")
            record = Record.model_validate(fields)
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise ModelError(
                f"{path} is cut short or is not a gbnet checkpoint: copy it again, or use another"
            ) from error
        state = {
            k.removeprefix(_STATE): tensors.pop(k) for k in list(tensors) if k.startswith(_STATE)
        }
        return cls(record, tensors, state)
