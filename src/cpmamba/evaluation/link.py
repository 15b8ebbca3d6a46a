"""What a forecast buys on the link: SGCS and spectral efficiency."""

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from cpmamba.evaluation import precoding
from cpmamba.evaluation.frames import Frames, ratio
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


class LinkMeter:
    """Scores forecasts of one batch of targets, in which each run of `link.users` is served.

    Only the sounded part of a target counts. Users are served together where they sounded alike.
    """

    def __init__(self, link: Link, target: Frames, tracks: np.ndarray, user_antennas: int) -> None:
        self._link, self._user_antennas = link, user_antennas
        gain = target.scale * np.sqrt(ratio(10 ** (link.snr_db / 10), target.mean_power()))
        self._channel = precoding.unfold(target.unit, user_antennas)
        self._channel *= torch.from_numpy(gain).view(-1, 1, 1, 1, 1)
        self._true_beams = precoding.beams(self._channel, link.subband, link.layers)

        self._grouped = len(tracks) // link.users * link.users  # windows in whole groups
        groups = np.sort(tracks[: self._grouped].reshape(-1, link.users))
        served = torch.from_numpy((groups[:, 1:] != groups[:, :-1]).all(1))  # no track twice
        # These two are [window, step, subcarrier].
        self._sounded = torch.ones(self._channel.shape[:3], dtype=torch.bool)
        self._served = served.repeat_interleave(link.users).view(-1, 1, 1)
        if target.observed is not None:
            self._sounded = target.observed.any(2)
            seen = target.observed[: self._grouped].unflatten(0, (len(groups), link.users))
            alike = (seen == seen[:, :1]).all(3).all(1)
            self._served = self._served & alike.repeat_interleave(link.users, 0)
        self._served = self._served & self._sounded[: self._grouped]

    def measure(self, guess: Tensor) -> np.ndarray:
        """Return the metrics of `Link.headings` as [metric, window, step], NaN if not scored.

        `guess` is a forecast that was made `comparable` with the target.
        """
        if torch.equal(guess[:, 1:], guess[:, :-1]):  # one set of beams serves every step
            guess = guess[:, :1]
        guess = precoding.unfold(guess, self._user_antennas)
        return self._metrics(guess, precoding.beams(guess, self._link.subband, self._link.layers))

    def perfect(self) -> np.ndarray:
        """`measure` the target itself."""
        return self._metrics(self._channel, self._true_beams)

    def _metrics(self, guess: Tensor, subband_beams: Tensor) -> np.ndarray:
        users, grouped = self._link.users, self._grouped
        sgcs, beam = precoding.sgcs(self._true_beams, subband_beams), precoding.beams(guess)
        single = _mean_where(precoding.single_user_rate(self._channel, beam), self._sounded)
        multi = torch.full_like(single, torch.nan)
        if self._served.any():
            share = precoding.zero_forcing_rate(self._channel[:grouped], beam[:grouped], users)
            multi[:grouped] = users * _mean_where(share, self._served)
        return torch.stack([*sgcs.unbind(2), single, multi]).numpy()


def _mean_where(rates: Tensor, counted: Tensor) -> Tensor:
    return (rates * counted).sum(2) / counted.sum(2)
