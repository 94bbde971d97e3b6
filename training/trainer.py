"""The training loop. Accelerate handles devices, precision and DDP."""

import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator
from rich.console import Console
from rich.progress import track
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter

from gbnet_ros.errors import ConfigError, InputError, ModelError, OutputError
from gbnet_ros.inference.bundle import Contract
from gbnet_ros.outputs.staging import is_leftover
from gbnet_ros.utils.settings import flatten

from . import optimisers
from .agreement import HELD_BACK, save_held_back
from .checkpoint import Checkpoint, Record
from .datasets.base import Dataset
from .model import build_model
from .recipe import Schedule
from .samples import Samples, take
from .transfer import adopt, calibrate

LAST = "last.safetensors"
BEST = "best.safetensors"
_POINTS_PER_SCORING_BATCH = 8192


def train(dataset: Dataset, out: Path) -> Record | None:
    """Train into `out`, or resume there, and return, in the first process, the kept epoch's record.

    Every random choice follows from the seed and the epoch, so a resumed run ends with the same
    weights as one that never stopped.
    """
    recipe, run = dataset.recipe, _Run(dataset, out)
    validation = dataset.validation()
    while run.record.epoch < recipe.schedule.epochs:
        started = time.monotonic()
        loss = run.train_epoch()
        if run.accelerator.is_main_process:
            run.close_epoch(loss, validation, started)
        else:
            run.record = run.record.model_copy(update={"epoch": run.record.epoch + 1})
    run.accelerator.wait_for_everyone()
    best = Checkpoint.load(out / BEST)
    run.accelerator.wait_for_everyone()
    if run.accelerator.is_main_process and recipe.schedule.calibrate:
        logits = _predict(best.model(), dataset.contract, validation)[0]
        best = calibrate(best, logits, validation)
        figures = score(best.model(), dataset, validation)
        best = Checkpoint(best.record.model_copy(update={"validation": figures}), best.weights)
        best.save(out / BEST)
    if run.accelerator.is_main_process and (test := dataset.test()):
        figures = score(best.model().to(run.accelerator.device), dataset, test)
        best = Checkpoint(
            best.record.model_copy(update={"test": figures, "seconds": run.record.seconds}),
            best.weights,
        )
        best.save(out / BEST)
    run.accelerator.end_training()
    return best.record if run.accelerator.is_main_process else None


def score(model: nn.Module, dataset: Dataset, samples: Samples) -> dict[str, float]:
    outputs = _predict(model, dataset.contract, samples)
    figures = dataset.objective.figures(dataset.contract, outputs, samples)
    return {name: float(value) for name, value in figures.items()}


@torch.no_grad()
def _predict(model: nn.Module, contract: Contract, samples: Samples) -> list[Tensor]:
    model.eval()
    device = next(model.parameters()).device
    size = max(1, _POINTS_PER_SCORING_BATCH // contract.points)
    chunks = []
    for start in range(0, len(samples["points"]), size):
        batch = _tensors(take(samples, slice(start, start + size)), device)
        chunks.append(
            [output.cpu() for output in model(*(batch[name] for name in contract.inputs))]
        )
    return [torch.cat(parts) for parts in zip(*chunks, strict=True)]


class _Run:
    def __init__(self, dataset: Dataset, out: Path) -> None:
        recipe = dataset.recipe
        self.dataset, self.out, self.schedule = dataset, out, recipe.schedule
        self.record = Record(recipe=recipe, contract=dataset.contract, credit=dataset.credit)
        resumed = _resumable(out, self.record)
        self.accelerator = Accelerator(
            cpu=not torch.cuda.is_available(), mixed_precision=_precision(self.schedule)
        )
        self.console = Console(stderr=True, quiet=not self.accelerator.is_main_process)
        torch.manual_seed(self.schedule.seed)
        self.model = build_model(recipe.network, dataset.contract).to(self.accelerator.device)
        if self.schedule.start_from and not resumed:
            adopt(self.model, dataset.contract, Checkpoint.of_bundle(self.schedule.start_from))
        self.frozen = [
            part for name, part in self.model.named_children() if name in self.schedule.frozen
        ]
        for part in self.frozen:
            part.requires_grad_(False)
        self.optimisers = optimisers.make_optimisers(self.model, self.schedule)
        if resumed:
            self.record = resumed.record
            self.model.load_state_dict(resumed.weights)
            optimisers.restore(self.optimisers, resumed.state)
            self.console.print(f"Resuming after epoch {self.record.epoch}")
        self.wrapped, *self.steppers = self.accelerator.prepare(self.model, *self.optimisers)
        self.accelerator.wait_for_everyone()
        out.mkdir(parents=True, exist_ok=True)

    @cached_property
    def curves(self) -> SummaryWriter:
        return SummaryWriter(self.out / "tensorboard")

    def train_epoch(self) -> float:
        """Return the mean loss."""
        contract, schedule, epoch = self.record.contract, self.schedule, self.record.epoch
        entropy = np.random.SeedSequence([schedule.seed, epoch, self.accelerator.process_index])
        torch.manual_seed(int(entropy.generate_state(1)[0]))
        self.wrapped.train()
        for part in self.frozen:
            part.eval()
        losses = []
        for progress, batch in self._batches():
            for optimiser in self.optimisers:
                for group in optimiser.param_groups:
                    group["lr"] = optimisers.rate_at(schedule, progress)
            outputs = self.wrapped(*(batch[name] for name in contract.inputs))
            loss = self.dataset.objective.loss(outputs, batch, schedule)
            losses.append(self.accelerator.reduce(loss.detach(), "mean").item())
            if not np.isfinite(losses[-1]):
                kept = f"{self.out / LAST} holds epoch {epoch}" if epoch else "nothing was saved"
                raise ModelError(
                    f"the loss became {losses[-1]} in epoch {epoch + 1} ({kept}): lower "
                    "schedule.learning_rate, or check the data for NaN"
                )
            self.accelerator.backward(loss)
            for stepper in self.steppers:
                stepper.step()
                stepper.zero_grad()
        return float(np.mean(losses))

    def close_epoch(self, loss: float, validation: Samples, started: float) -> None:
        """Score, log and save."""
        figures = score(self.model, self.dataset, validation)
        merit, best = next(iter(figures.values())), self.record.best
        epoch = self.record.epoch + 1
        improved = best is None or merit >= best or self.schedule.keep == "last"
        if not all(weight.isfinite().all() for weight in self.model.state_dict().values()):
            raise ModelError(
                f"the weights became NaN in epoch {epoch}: lower schedule.learning_rate"
            )
        self.record = self.record.model_copy(
            update={
                "epoch": epoch,
                "seconds": self.record.seconds + time.monotonic() - started,
                "best": merit if improved else best,
                "validation": figures,
            }
        )
        if improved:
            Checkpoint(self.record, self.model.state_dict()).save(self.out / BEST)
        state = optimisers.state_of(self.optimisers)
        Checkpoint(self.record, self.model.state_dict(), state).save(self.out / LAST)
        if not (self.out / HELD_BACK).exists():
            save_held_back(self.out / HELD_BACK, self.record, validation)
        self.curves.add_scalar("training/loss", loss, epoch)
        for name, value in figures.items():
            self.curves.add_scalar(f"validation/{name}", value, epoch)
        self.curves.flush()
        shown = "  ".join(f"{name} {value:.3f}" for name, value in figures.items())
        self.console.print(
            f"epoch {epoch}/{self.schedule.epochs}  {self.record.seconds:.0f} s  loss "
            f"{loss:.3f}  {shown}",
            soft_wrap=True,
        )

    def _batches(self) -> Iterator[tuple[float, dict[str, Tensor]]]:
        """Yield this process's batches, each with the share of the run that is done."""
        schedule, epoch = self.schedule, self.record.epoch
        samples = self.dataset.training(schedule.seed, epoch)
        order = np.random.default_rng([schedule.seed, epoch]).permutation(len(samples["points"]))
        together = self.accelerator.num_processes * schedule.batch_size
        steps = len(order) // together
        if not steps:
            raise InputError(
                f"{len(order)} samples do not fill a batch of {together}: lower schedule.batch_size"
            )
        own = order[: steps * together].reshape(steps, -1, schedule.batch_size)[
            :, self.accelerator.process_index
        ]
        shown = track(
            own,
            f"epoch {epoch + 1}",
            console=self.console,
            transient=True,
            disable=not self.console.is_terminal,
        )
        for step, rows in enumerate(shown):
            yield (
                (epoch + step / steps) / schedule.epochs,
                _tensors(take(samples, rows), self.accelerator.device),
            )


def _tensors(samples: Samples, device: torch.device) -> dict[str, Tensor]:
    return {name: torch.from_numpy(values).to(device) for name, values in samples.items()}


def _resumable(out: Path, fresh: Record) -> Checkpoint | None:
    """Return the checkpoint to resume from, or None where the run may start afresh in `out`."""
    if (out / LAST).exists():
        return _of_this_run(out / LAST, fresh)
    # A kill during the first save leaves these, and the first epoch writes them again.
    leftovers = {"best.partial", "last.partial"}
    if (out / BEST).is_file() and _of_this_run(out / BEST, fresh).record.epoch == 1:
        leftovers.add(BEST)
    if out.is_file() or any(p.name not in leftovers and not is_leftover(p) for p in out.glob("*")):
        raise OutputError(f"{out} holds other files and no run to resume: choose another --out")
    return None


def _of_this_run(path: Path, fresh: Record) -> Checkpoint:
    checkpoint = Checkpoint.load(path)
    old, new = (
        flatten(r.model_dump(include={"recipe", "contract"})) for r in (checkpoint.record, fresh)
    )
    if changed := [key.removeprefix("recipe.") for key in new if old.get(key) != new[key]]:
        raise ConfigError(
            f"{path.parent} holds a run with another {changed[0]}: choose another --out"
        )
    return checkpoint


def _precision(schedule: Schedule) -> str:
    if schedule.precision != "auto":
        return "no" if schedule.precision == "float32" else schedule.precision
    native = (
        torch.cuda.is_bf16_supported(False)
        if torch.cuda.is_available()
        else torch.cpu._is_avx512_bf16_supported()
    )
    return "bf16" if native else "no"
