"""Sizes past which a file is refused, from its headers alone. docs/files.md lists them."""

import math

SAMPLES = 100_000_000
FRAMES = 100_000_000  # of one sample
FRAME_VALUES = 1 << 26  # antennas times subcarriers
VALUES = 1 << 40
VARIABLES = 10_000
DEPTH = 8  # of groups, structs and dictionaries
LOADED_BYTES = 1 << 30  # of anything that must be read whole, such as timestamps or one chunk
UNPACKED_BYTES = 1 << 33  # above this, data may be at most PACKING times its stored size
PACKING = 100


def check(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise ValueError(f"it is past the limit of {limit:,} {what}, with {size:,}")


def check_band(shape: tuple[int, ...]) -> None:
    samples, frames, antennas, subcarriers = shape
    check("samples", samples, SAMPLES)
    check("frames in a sample", frames, FRAMES)
    check("values in a frame", antennas * subcarriers, FRAME_VALUES)
    check("values", math.prod(shape), VALUES)


def check_packing(unpacked: int, stored: int) -> None:
    if unpacked > max(UNPACKED_BYTES, PACKING * stored):
        raise ValueError(
            f"its {stored:,} bytes claim to unpack to {unpacked:,}, past the limit of "
            f"{PACKING} times their size"
        )
