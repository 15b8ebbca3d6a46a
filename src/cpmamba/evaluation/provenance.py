"""How a scored predictor was trained, as far as its checkpoint tells."""

from typing import Any

from cpmamba import zoo
from cpmamba.zoo.registry import CLASSICAL

UNKNOWN = "not recorded"


def training_of(method: Any) -> str:
    """Return one line on a predictor's training budget, seed and data."""
    if type(method) in CLASSICAL.values():
        return "none needed"
    description = method.description if isinstance(method, zoo.NetworkPredictor) else None
    if description is None or "recipe" not in (training := description.training):
        return UNKNOWN
    parts = [
        description.model,
        budget_text(training["recipe"]),
        f"seed {training['recipe']['seed']}",
    ]
    if shape := training.get("data", {}).get("shape"):
        parts.append(f"{shape[0]:,} samples")
    if parent := training.get("start_from"):
        parts.append(f"starting from {parent}")
    return ", ".join(parts)


def budget_text(recipe: dict[str, Any]) -> str:
    """Describe a training recipe, given as its fields."""
    unit = next((unit for unit in ("epochs", "steps") if recipe[unit]), "minutes")
    return (
        f"{recipe[unit]:,.10g} {unit} of the {recipe['name']} recipe "
        f"in batches of {recipe['batch_size']}"
    )
