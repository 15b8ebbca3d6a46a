"""A study's folder: its settings, and one record for each finished or failed job."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from cpmamba.io import atomic_output
from cpmamba.io.folder import hold_folder
from cpmamba.zoo.checkpoint import read_tensors, write_tensors

FORMAT_VERSION = 1
SETTINGS = "study.json"


@dataclass(frozen=True)
class Job:
    kind: Literal["train", "score", "time"]
    model: str
    task: str = ""  # the duplex to train for, or the sweep to score
    seed: int | None = None  # of training

    def __str__(self) -> str:
        seed = "" if self.seed is None else f"seed {self.seed}"
        return ", ".join(filter(None, [f"{self.kind} {self.model}", self.task, seed]))

    @property
    def stem(self) -> str:
        """A safe file name, which differs between jobs even where case is ignored."""
        model = re.sub("[^a-z0-9-]", "_", self.model.lower())[:60]
        if model != self.model:
            model += "-" + hashlib.sha256(ascii(self.model).encode()).hexdigest()[:8]
        seed = "" if self.seed is None else f"seed{self.seed}"
        return "-".join(filter(None, [model, self.task.lower(), seed]))


@dataclass(frozen=True)
class Record:
    """What a job left. `notes` are JSON."""

    notes: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    failure: str | None = None


class StudyFolder:
    """`records` mirrors the disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.records: dict[Job, Record] = {}
        for file in sorted(path.glob("records/*.safetensors")):
            tensors, stored = read_tensors(file)
            arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
            self.records[Job(**stored["job"])] = Record(stored["notes"], arrays, stored["failure"])

    def is_done(self, job: Job) -> bool:
        return job in self.records and self.records[job].failure is None

    def run_folder(self, training: Job) -> Path:
        return self.path / "runs" / training.stem

    def keep(self, job: Job, record: Record) -> None:
        write_tensors(
            self.path / "records" / f"{job.kind}-{job.stem}.safetensors",
            {name: torch.from_numpy(values) for name, values in record.arrays.items()},
            {"job": asdict(job), "notes": record.notes, "failure": record.failure},
        )
        self.records[job] = record


@contextmanager
def claim(path: Path, settings: dict[str, Any]) -> Iterator[StudyFolder]:
    """Hold `path` for this study: a new or empty folder, or the same study's from before."""
    settings, file = {"format_version": FORMAT_VERSION, **settings}, path / SETTINGS
    with hold_folder(path, SETTINGS, "a study", "running the study"):
        if file.exists():
            _check_same_study(file, settings)
        else:
            with atomic_output(file) as draft:
                draft.write_text(json.dumps(settings, indent=1) + "\n", encoding="utf-8")
        yield StudyFolder(path)


def _check_same_study(file: Path, settings: dict[str, Any]) -> None:
    try:
        before = dict(json.loads(file.read_bytes()))
    except (ValueError, TypeError):
        raise ValueError(f"{file} does not describe a study") from None
    for key, value in settings.items():
        if before.get(key) != value:
            raise ValueError(
                f"{file.parent} holds another study: its {key} is {before.get(key)!r}, "
                f"not {value!r}; choose another folder"
            )
