"""Score a stream beside 16-frame windows on long clean tracks, at 18 dB on up to 48 subcarriers.

python examples/stream_accuracy.py TRACKS.h5 MODEL EVERY

It scores every EVERYth frame from the 32nd on, and prints NMSE in all and in each tenth.
"""

import sys
from collections import deque

import numpy as np
import torch

import cpmamba
from cpmamba.noise import add_noise, sample_power

data, predictor, every = cpmamba.read(sys.argv[1]), cpmamba.load(sys.argv[2]), int(sys.argv[3])
data = data.within(0, min(48, data.shape[3]))
total, generator = data.shape[1], torch.Generator().manual_seed(0)
stream, window, scores = predictor.stream(), deque(maxlen=16), []
for start in range(0, total - 4, 1000):
    clean = torch.from_numpy(np.asarray(data.between(start, min(start + 1004, total))))
    for time, frame in enumerate(add_noise(clean[:, :-4], 18, generator).unbind(1)):
        window.append(frame)
        streamed = stream.step(frame)
        if start + time >= 31 and (start + time - 31) % every == 0:
            future = clean[:, time + 1 : time + 5]
            forecasts = streamed, predictor.predict(torch.stack([*window], 1))
            scores.append(
                [(sample_power(f - future) / sample_power(future)).mean() for f in forecasts]
            )
for name, nmse in zip(("stream", "windows"), np.array(scores).T, strict=True):
    tenths = [f"{part.mean():.4f}" for part in np.array_split(nmse, min(10, len(nmse)))]
    print(f"{name}: {nmse.mean():.4f}; by tenths:", *tenths)
