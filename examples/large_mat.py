"""Write a 4 GB MATLAB 7.3 file in LLM4CP's layout, to measure memory and time on.

python examples/large_mat.py OUT.mat [--chunks blocks|interleaved|none]
"""

import argparse
import itertools
import zlib
from pathlib import Path

import h5py
import numpy as np

SHAPE = (2, 4, 4, 48, 16, 1024, 10)  # as HDF5 shows it: the sample axes come last
CHUNKS = {
    "blocks": (1, 1, 1, 12, 4, 128, 2),
    "interleaved": (1, 1, 1, 1, 1, 1024, 10),
    "none": None,
}
COMPLEX = np.dtype([("real", "f8"), ("imag", "f8")])

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out", type=Path)
parser.add_argument("--chunks", choices=CHUNKS, default="blocks")
arguments = parser.parse_args()
chunk = CHUNKS[arguments.chunks]

# One stretch of noise is repeated, so that only one has to be compressed.
noise = np.random.default_rng(0).normal(size=(*(chunk or SHAPE[3:]), 2)).view(COMPLEX)[..., 0]
with h5py.File(arguments.out, "x", userblock_size=512) as root:
    dataset = root.create_dataset("H_U_his", SHAPE, COMPLEX, chunks=chunk, compression=chunk and 3)
    dataset.attrs["MATLAB_class"] = np.bytes_("double")
    if chunk:
        packed = zlib.compress(noise.tobytes(), 3)
        for corner in itertools.product(*map(range, [0] * len(SHAPE), SHAPE, chunk)):
            dataset.id.write_direct_chunk(corner, packed)
    else:
        for antenna in np.ndindex(SHAPE[:3]):
            dataset[antenna] = noise
with arguments.out.open("r+b") as file:
    file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
