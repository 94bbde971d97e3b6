"""The model card in a bundle."""

import yaml
from torch import nn

from .checkpoint import Record


def model_card(name: str, record: Record, model: nn.Module) -> str:
    contract = record.contract
    parameters = sum(p.numel() for p in model.parameters())
    rows = {
        "Network": f"{record.recipe.network.backbone}, {parameters:,} parameters",
        "Task": f"{contract.task}, on {contract.points} points, {contract.up_axis} up",
        "Classes": ", ".join(contract.categories or contract.classes),
        "Data and terms": record.credit,
    }
    if record.epoch:
        rows["Training"] = f"{record.epoch} epochs, {record.seconds / 60:.0f} minutes"
    for split, figures in (
        ("Held-back training data", record.validation),
        ("Test split", record.test),
    ):
        if figures:
            rows[split] = ", ".join(f"{key} {value:.3f}" for key, value in figures.items())
    table = "".join(f"| {key} | {value} |\n" for key, value in rows.items())
    recipe = yaml.safe_dump(
        record.recipe.model_dump(mode="json", exclude_defaults=True),
        sort_keys=False,
        default_flow_style=None,
    )
    return (
        f"# Model card: {name}\n\n| | |\n|---|---|\n{table}\n"
        "The figures describe this data only; `docs/models.md` in gbnet_ros gives whole-frame "
        "results\n"
        "and limits. The model is not made for safety functions.\n\n"
        f"## Recipe\n\n```yaml\n{recipe}```\n"
    )
