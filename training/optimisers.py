"""The optimisers of a run, their schedule, and their state as plain tensors."""

import math
from collections import defaultdict

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from .networks.layers import Dense
from .recipe import Schedule


def make_optimisers(model: nn.Module, schedule: Schedule) -> list[Optimizer]:
    rate, decay = schedule.learning_rate, schedule.weight_decay
    if schedule.optimiser == "sgd":
        return [torch.optim.SGD(model.parameters(), rate, momentum=0.9, weight_decay=decay)]
    hidden = [
        m.weight for m in model.modules() if isinstance(m, Dense) and schedule.optimiser == "muon"
    ]
    rest = [p for p in model.parameters() if not any(p is weight for weight in hidden)]
    groups = [
        {"params": [p for p in rest if p.ndim > 1], "weight_decay": decay},
        {"params": [p for p in rest if p.ndim <= 1], "weight_decay": 0.0},
    ]
    optimisers: list[Optimizer] = [torch.optim.AdamW(groups, rate, fused=True)]
    if hidden:
        optimisers.append(torch.optim.Muon(hidden, rate, decay, adjust_lr_fn="match_rms_adamw"))
    return optimisers


def rate_at(schedule: Schedule, progress: float) -> float:
    """Return the learning rate at a share of the run: a linear warm-up under a cosine."""
    warm = min(1.0, (progress + 1e-4) / (schedule.warm_up + 1e-4))
    cosine = (1 + math.cos(math.pi * progress)) / 2
    return (
        schedule.learning_rate * warm * (schedule.final_rate + (1 - schedule.final_rate) * cosine)
    )


def state_of(optimisers: list[Optimizer]) -> dict[str, Tensor]:
    return {
        f"{number}/{parameter}/{name}": value
        for number, optimiser in enumerate(optimisers)
        for parameter, state in optimiser.state_dict()["state"].items()
        for name, value in state.items()
    }


def restore(optimisers: list[Optimizer], tensors: dict[str, Tensor]) -> None:
    states: list[dict[int, dict[str, Tensor]]] = [defaultdict(dict) for _ in optimisers]
    for key, value in tensors.items():
        number, parameter, name = key.split("/")
        states[int(number)][int(parameter)][name] = value
    for optimiser, state in zip(optimisers, states, strict=True):
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
