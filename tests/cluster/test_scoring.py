from pathlib import Path

import numpy as np

from cpmamba import ranks
from cpmamba.channels.impairments import impair
from cpmamba.evaluation import batches, evaluate, result


def test_two_ranks_give_the_scores_of_one(launch, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_VALUES", 1)
    monkeypatch.setattr(result, "report_of", lambda _: None)
    monkeypatch.setattr(result, "write_report", lambda _, draft: draft.mkdir())
    values = np.random.default_rng(0).normal(size=(5, 20, 2, 16)).view(complex)
    data = impair(values, "drops")

    def job():
        seen = []
        predictors = {"mean": "mean", "spy": lambda past: seen.append(len(past)) or past[:, -4:]}
        scores = evaluate(predictors, data, protocol="paper", snr_db=[0, 9], impairments="gain")
        scores.save(f"out-{ranks.size()}-{ranks.rank()}")
        with ranks.alone():
            own = evaluate("hold", values, link=False)
        own.save(f"own-{ranks.size()}-{ranks.rank()}")
        return scores.to_json(), sum(seen)

    ((alone, everything),), (first, second) = launch(job), launch(job, 2)
    assert first[0] == second[0] == alone
    assert first[1] + second[1] == everything and min(first[1], second[1]) > 0
    assert sorted(path.name for path in Path().glob("out-*")) == ["out-1-0", "out-2-0"]
    assert Path("own-2-1/results.json").exists()

    for refusal in launch(lambda: evaluate("hold", values[ranks.rank() :]), 2):
        assert "its data is" in str(refusal)
