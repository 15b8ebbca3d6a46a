"""What an evaluation did with its data, beyond the plain protocol, and how it says so."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Handling:
    aligned: bool  # errors are taken after fitting each forecast frame's phase and slope
    measured: bool  # the data holds noise of its own
    condition: bool
    conditioning: str  # what was done to the histories, for any predictor
    impairments: str  # that were put on the histories, as `Impairments.parse` reads them
    held_out: str  # why only a part was scored, or that this is training data
    silent_subcarriers: int  # that hold noise alone
    windows_left_out: int
    blocks: int  # that were resampled in place of tracks, or 0

    def notes(self) -> list[str]:
        """Return a sentence for each thing that a reader of the scores must know."""
        notes = {
            f"{self.held_out}.": self.held_out,
            f"Histories are impaired ({self.impairments.replace(',', ', ')}), and scored against "
            "the true future.": self.impairments,
            "Errors are aligned: each forecast frame first gets the phase and slope that fit its "
            "target best, since a receiver's next ones cannot be known.": self.aligned,
            "The data is measured. Its floor is the estimated NMSE of a perfect forecast of its "
            "noisy targets, and net NMSE has that noise taken out.": self.measured,
            f"Conditioning {self.conditioning}.": self.condition and self.conditioning,
            "Conditioning is off.": not self.condition,
            f"Subcarriers of noise alone, treated as missing: {self.silent_subcarriers:,}.": (
                self.silent_subcarriers
            ),
            "Windows left out for lack of a future or of most of their history: "
            f"{self.windows_left_out:,}.": self.windows_left_out,
            f"The tracks are too few to resample, so intervals come from {self.blocks:,} blocks "
            "of consecutive windows, and say nothing of other tracks.": self.blocks,
        }
        return [note for note, applies in notes.items() if applies]
