"""What a run trains: one of the library's networks, or a user's module."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cpmamba import zoo
from cpmamba.models.network import Network
from cpmamba.models.own import OWN, ModuleSource, OwnConfig, OwnNetwork
from cpmamba.zoo.checkpoint import read_description
from cpmamba.zoo.own_code import import_code, split_code


@dataclass(frozen=True)
class Trainee:
    name: str
    kind: type[Network]
    config: dict[str, Any]
    module: ModuleSource | None

    @classmethod
    def choose(
        cls, model: str | ModuleSource | None, config: dict[str, Any], start_from: Path | None
    ) -> "Trainee":
        """Complete the user's choice from the checkpoint to start from, which names no code."""
        name, module = _name_and_module(model)
        if start_from is not None:
            parent = read_description(start_from)
            if parent.model == OWN and module is None:
                raise ValueError(f"{start_from} holds weights of your own module; give it as model")
            if name not in (None, parent.model):
                wanted = name if module is None else "your own module"
                raise ValueError(f"{start_from} holds weights of {parent.model}, not of {wanted}")
            inherited = parent.config if module is None else OwnConfig(**parent.config).arguments
            name, config = parent.model, inherited | config
        if name is None:
            raise ValueError("name a model to train, or weights to start from")
        kind = type(zoo.sketch(name, **config)) if module is None else OwnNetwork
        return cls(name, kind, config, module)

    def build(self, task_sizes: dict[str, Any]) -> Network:
        if self.module is None:
            return zoo.build(self.name, **self.config | task_sizes)
        network = OwnNetwork(OwnConfig(arguments=self.config, **task_sizes), self.module)
        if not any(weight.requires_grad for weight in network.parameters()):
            raise ValueError(f"{network.config.module} has no weights to train")
        return network


def _name_and_module(model: str | ModuleSource | None) -> tuple[str | None, ModuleSource | None]:
    if model is not None and not isinstance(model, str):
        return OWN, model
    code, run = split_code(model)
    if run is not None:
        raise ValueError(f"to build on {run}, train {code} and start from that folder")
    return (model, None) if code is None else (OWN, import_code(code))
