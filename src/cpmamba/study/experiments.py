"""The jobs that train and score."""

import csv
import math
from functools import cached_property

import numpy as np
import torch

from cpmamba import zoo
from cpmamba.channels.simulation import simulate
from cpmamba.csi import CSI
from cpmamba.evaluation import evaluate, robustness
from cpmamba.predictor import Predictor
from cpmamba.study.folder import Job, Record, StudyFolder
from cpmamba.study.plan import OFFSETS, ROBUSTNESS, SNR_DB, SNR_SWEEP_KMH, SWEEPS, Entrant, Sweep
from cpmamba.study.scales import Scale
from cpmamba.training import train
from cpmamba.zoo.checkpoint import read_description
from cpmamba.zoo.own_code import import_code, split_code

METRICS = ("nmse", "rmse", "mae")
_ROBUSTNESS_COST = 35  # of a user, against one in a speed sweep: about 20 passes, some of them slow


def training_for(scoring: Job) -> Job:
    return Job("train", scoring.model, SWEEPS[scoring.task].duplex, scoring.seed)


class Experiments:
    """Data is simulated from the seed when a job first needs it, and is never stored."""

    def __init__(
        self, folder: StudyFolder, scale: Scale, seed: int, device: torch.device, progress: bool
    ) -> None:
        self._folder, self._scale, self._seed = folder, scale, seed
        self._device, self._progress = device, progress
        self._test: dict[tuple[str, str], CSI] = {}  # only the latest

    def train(self, job: Job, entrant: Entrant) -> Record:
        run, (data, validation) = self._folder.run_folder(job), self._training_data
        assert job.seed is not None
        train(
            entrant.network,
            data,
            run,
            validation=validation,
            subcarrier_offset=OFFSETS[job.task],
            config=entrant.config,
            recipe=self._scale.recipe,
            seed=job.seed,
            device=self._device,
            progress=self._progress,
            **self._scale.budget,
        )
        with (run / "log.csv").open(encoding="utf-8") as file:
            log = list(csv.DictReader(file))
        columns = ("step", "seconds", "validation_db")
        curve = {key: np.array([row[key] for row in log], float) for key in columns}
        return Record({"recipe": read_description(run).training["recipe"]}, curve)

    def score(self, job: Job, entrant: Entrant) -> Record:
        """Keep each metric's draws as [1 + point, draw]; row 0 is the mean over the points."""
        sweep = SWEEPS[job.task]
        if entrant.network is None:
            predictor = zoo.load(entrant.name, self._device)
        else:
            code, _ = split_code(entrant.network)
            run = self._folder.run_folder(training_for(job))
            predictor = zoo.load(run, self._device, module=import_code(code) if code else None)
        if sweep.name == ROBUSTNESS:
            return self._score_impaired(job.model, predictor, self._test_data(sweep))
        result = evaluate(
            {job.model: predictor},
            self._test_data(sweep),
            snr_db=self._scale.snrs_db if sweep.by == "snr" else SNR_DB,
            protocol="paper",
            subcarrier_offset=OFFSETS[sweep.duplex],
            link=False,
            condition=False,  # the paper has none, and these channels need none
            seed=self._seed,
            progress=self._progress,
        )
        points = result.selections(sweep.by)
        draws = {
            metric: np.stack(
                [result.draws(job.model, metric, **at) for at in [{}, *points.values()]]
            )
            for metric in METRICS
        }
        notes = {"points": list(points), "training": result.setup.training[job.model]}
        return Record(notes | {"noise_resampled": True}, draws)

    def _score_impaired(self, name: str, predictor: Predictor, data: CSI) -> Record:
        cases = evaluate(
            {name: predictor},
            data,
            snr_db=SNR_DB,
            link=False,
            robustness=True,
            seed=self._seed,
            progress=self._progress,
        ).robustness
        draws = {}
        for metric in robustness.METRICS:
            by_case = np.stack([robustness.draws(each, name, metric) for each in cases.values()])
            draws[metric] = np.vstack([by_case.mean(0), by_case])
        training = cases[robustness.CLEAN].setup.training[name]
        return Record({"points": list(cases), "users": len(data), "training": training}, draws)

    @cached_property
    def _training_data(self) -> tuple[CSI, CSI]:
        return (
            self._simulate("paper", "train", self._scale.training_users),
            self._simulate("paper", "validation", self._scale.validation_users),
        )

    def _test_data(self, sweep: Sweep) -> CSI:
        if (key := (sweep.preset, sweep.by)) not in self._test:
            self._test.clear()
            speeds_kmh = self._scale.speeds_kmh if sweep.by != "snr" else (SNR_SWEEP_KMH,)
            users = self._scale.users_per_point * len(speeds_kmh)
            if sweep.name == ROBUSTNESS:
                per_speed = math.ceil(self._scale.users_per_point / _ROBUSTNESS_COST)
                users = min(per_speed * len(speeds_kmh), robustness.MOST_SAMPLES)
            self._test[key] = self._simulate(sweep.preset, "test", users, speeds_kmh)
        return self._test[key]

    def _simulate(
        self, preset: str, split: str, users: int, speeds_kmh: tuple[float, ...] = ()
    ) -> CSI:
        return simulate(
            preset, users, self._seed, split=split, progress=self._progress, speeds_kmh=speeds_kmh
        )
