"""Measure what `evaluate` costs beside its predictors: python scoring_cost.py DATA.h5"""

import resource
import sys
import time

import cpmamba
from cpmamba import zoo
from cpmamba.channels.scenario import default_frames
from cpmamba.windows import Task, Windows

data = cpmamba.read(sys.argv[1])
predictors = zoo.fitting(Windows(data, Task(frames=default_frames(data.origin))))
cpmamba.evaluate(predictors, data[:4])  # so that graphs are compiled
inside = []


def timed(forecast):
    def call(*arguments, **keywords):
        start = time.process_time()
        answer = forecast(*arguments, **keywords)
        inside.append(time.process_time() - start)
        return answer

    return call


for predictor in predictors:
    predictor.forecast = timed(predictor.forecast)
start = time.process_time()
cpmamba.evaluate(predictors, data, progress=True)
outside = time.process_time() - start - sum(inside)
print(f"in the predictors: {1e3 * sum(inside) / len(data):.0f} ms a sample")
print(f"outside them: {1e3 * outside / len(data):.1f} ms, {outside / (outside + sum(inside)):.1%}")
print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB")
