"""A study's folder: its settings, and one record for each finished or failed job."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from cpmamba import ranks
from cpmamba.io.atomic import atomic_output, discard_drafts
from cpmamba.io.folder import check_shared, hold_folder
from cpmamba.io.source import reading
from cpmamba.settings import check_version, first_difference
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
            self._read(file)

    def refresh(self, jobs: Iterable[Job]) -> None:
        """Read the records that other ranks kept for these jobs."""
        for job in jobs:
            self._read(self._file(job))

    def is_done(self, job: Job) -> bool:
        return job in self.records and self.records[job].failure is None

    def run_folder(self, training: Job) -> Path:
        return self.path / "runs" / training.stem

    def keep(self, job: Job, record: Record) -> None:
        write_tensors(
            self._file(job),
            {name: torch.from_numpy(values) for name, values in record.arrays.items()},
            {"job": asdict(job), "notes": record.notes, "failure": record.failure},
        )
        self.records[job] = record

    def _file(self, job: Job) -> Path:
        return self.path / "records" / f"{job.kind}-{job.stem}.safetensors"

    def _read(self, file: Path) -> None:
        tensors, stored = read_tensors(file)
        arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
        self.records[Job(**stored["job"])] = Record(stored["notes"], arrays, stored["failure"])


def stored_settings(path: Path) -> dict[str, Any] | None:
    """Return the settings of the study in `path`, if there is one."""
    if not (file := path / SETTINGS).is_file():
        return None
    try:
        settings = dict(json.loads(file.read_bytes()))
        version = int(settings.pop("format_version"))
    except (ValueError, TypeError, KeyError):
        raise ValueError(f"{file} does not describe a study") from None
    with reading(file):
        check_version(version, FORMAT_VERSION)
    return settings


@contextmanager
def claim(path: Path, settings: dict[str, Any], versions: dict[str, str]) -> Iterator[StudyFolder]:
    """Hold `path` for this study: a new or empty folder, or the same study's from before.

    A new study stores the software's `versions` beside its settings.
    """

    def begin() -> None:
        if (stored := stored_settings(path)) is None:
            text = json.dumps({"format_version": FORMAT_VERSION, **settings, **versions}, indent=1)
            with atomic_output(path / SETTINGS) as draft:
                draft.write_text(text + "\n", encoding="utf-8")
        elif difference := first_difference(stored | versions, settings | versions):
            raise ValueError(f"{path} holds another study: its {difference}; choose another folder")
        discard_drafts(path / "records")

    ranks.require_same("study", {"out": str(path), **settings, **versions})
    with hold_folder(path, SETTINGS, "a study", "running the study"):
        ranks.on_first(begin)
        check_shared(path / SETTINGS)
        with ranks.together():
            folder = StudyFolder(path)
        yield folder
