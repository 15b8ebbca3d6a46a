"""What a forecast buys on the link: SGCS and spectral efficiency."""

import numpy as np
import torch
from pydantic import Field, PositiveInt

from cpmamba.evaluation import precoding
from cpmamba.evaluation.frames import Frames
from cpmamba.evaluation.protocols import mean_power
from cpmamba.settings import Settings
from cpmamba.windows import Windows

PERFECT, STALE = "perfect CSI", "stale CSI"


class Link(Settings):
    """How forecasts are put to use. Sizes that the data cannot hold shrink to fit it."""

    subband: PositiveInt = 4  # subcarriers that share one eigenvector in SGCS
    layers: PositiveInt = 4  # of SGCS; at most one for each of the user's antennas
    users: PositiveInt = 4  # served at once by zero-forcing; at most one per base station antenna
    snr_db: float = Field(default=10.0, ge=-50, le=50)  # of one antenna pair, before beamforming

    def fitted(self, windows: Windows) -> "Link":
        _, _, antennas, subcarriers = windows.shape
        user_antennas = windows.data.grid.user_antennas
        station_antennas, spare = divmod(antennas, user_antennas)
        if spare:
            raise ValueError(
                f"{antennas} antennas do not unfold into the grid's {user_antennas} user_antennas"
            )
        return self.replace(
            subband=min(self.subband, subcarriers),
            layers=min(self.layers, user_antennas, station_antennas),
            users=min(self.users, station_antennas),
        )

    @property
    def headings(self) -> dict[str, str]:
        """Each metric's name and its heading."""
        return {
            **{f"sgcs_{layer}": f"SGCS, layer {layer}" for layer in range(1, self.layers + 1)},
            "se_single": "single user (bit/s/Hz)",
            "se_multi": f"{self.users} users (bit/s/Hz)",
        }

    def describe(self) -> str:
        return (
            f"SGCS on sub-bands of {self.subband} subcarriers. Spectral efficiency at "
            f"{self.snr_db:g} dB before beamforming: one user on its strongest beam, and the sum "
            f"over {self.users} users with zero-forcing."
        )


def serving_order(tracks: np.ndarray) -> np.ndarray:
    """Order windows so that their tracks take turns, and neighbours are different users."""
    by_track = np.argsort(tracks, kind="stable")
    turn = np.empty(len(tracks), int)
    turn[by_track] = np.arange(len(tracks)) - np.searchsorted(tracks[by_track], tracks[by_track])
    return np.argsort(turn, kind="stable")


def stale_forecast(history: Frames, horizon: int) -> np.ndarray:
    """Repeat each window's last frame that was not dropped."""
    last = history.present.shape[1] - 1 - history.present[:, ::-1].argmax(1)
    return history.unit.numpy()[np.arange(len(last)), last, None].repeat(horizon, 1)


class LinkMeter:
    """Scores forecasts of one batch of targets, in which each run of `link.users` is served."""

    def __init__(self, link: Link, target: Frames, tracks: np.ndarray, user_antennas: int) -> None:
        self._link, self._user_antennas, self._present = link, user_antennas, target.present
        gain = target.scale * np.sqrt(10 ** (link.snr_db / 10) / mean_power(target))
        self._channel = precoding.unfold(target.unit, user_antennas)
        self._channel *= torch.from_numpy(gain).view(-1, 1, 1, 1, 1)
        self._true_beams = precoding.beams(self._channel, link.subband, link.layers)
        groups = np.sort(tracks[: len(tracks) // link.users * link.users].reshape(-1, link.users))
        # Of the windows in whole groups, those whose group holds no track twice.
        self._served = (groups[:, 1:] != groups[:, :-1]).all(1).repeat(link.users)

    def measure(self, forecast: np.ndarray) -> np.ndarray:
        """Return the metrics of `Link.headings` as [metric, window, step], NaN if not scored."""
        link, grouped = self._link, len(self._served)
        guess = torch.from_numpy(np.array(forecast, np.complex128, order="C"))
        guess = precoding.unfold(guess, self._user_antennas)
        sgcs = precoding.sgcs(self._true_beams, precoding.beams(guess, link.subband, link.layers))
        beam = precoding.beams(guess)
        single = precoding.single_user_rate(self._channel, beam)
        multi = torch.full_like(single, torch.nan)
        if self._served.any():
            share = precoding.zero_forcing_rate(self._channel[:grouped], beam[:grouped], link.users)
            multi[:grouped][self._served] = link.users * share[self._served]
        return np.where(self._present, torch.stack([*sgcs.unbind(2), single, multi]), np.nan)
