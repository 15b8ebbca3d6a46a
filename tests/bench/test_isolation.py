import os
import sys
import time
from functools import partial

import pytest

from cpmamba.bench.isolation import isolated


def test_a_job_runs_in_another_process():
    assert isolated(os.getpid, 60, 4) != os.getpid()


def test_a_jobs_lock_has_no_name_that_could_outlive_it():
    assert (
        isolated(partial(eval, "__import__('multiprocessing').RLock()._semlock.name"), 60, 4)
        is None
    )


@pytest.mark.parametrize(
    ("job", "seconds", "message"),
    [
        (partial(int, "x"), 60, "invalid literal"),
        (partial(os._exit, 3), 60, "status 3"),
        (partial(time.sleep, 60), 0.01, "time budget"),
    ],
)
def test_a_failure_names_its_cause(job, seconds, message):
    with pytest.raises(ValueError, match=message):
        isolated(job, seconds, 4)


@pytest.mark.skipif(sys.platform != "linux", reason="memory is watched through /proc")
def test_a_job_is_stopped_at_its_memory_budget():
    with pytest.raises(ValueError, match="memory budget"):
        isolated(partial(time.sleep, 60), 60, 0.001)
