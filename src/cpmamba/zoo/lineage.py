"""The recordings that went into some weights, through all the runs that they were built on."""

from cpmamba.zoo.checkpoint import Description, read_description
from cpmamba.zoo.registry import checkpoint_folder

INHERITED = "inherited_recordings"  # a key of a fine-tuned run's `Description.training`


def recordings(description: Description) -> list[str | None]:
    """Return their fingerprints. `None` stands for those of a run that is not found."""
    found: list[str | None] = []
    visited = set()
    while True:
        training = description.training
        if own := training.get("data", {}).get("recording"):
            found.append(own)
        if INHERITED in training or not (parent := training.get("start_from")):
            return list(dict.fromkeys(found + training.get(INHERITED, [])))
        # Earlier releases stored only the parent's path.
        if parent in visited:  # its folder now holds another run
            return [*found, None]
        visited.add(parent)
        try:
            description = read_description(checkpoint_folder(parent), warn=False)
        except (ValueError, OSError):
            return [*found, None]
