"""A link that reports every kind of metric, and what the whole dataset must give."""

import numpy as np
from sklearn import metrics as sk

import chainerlite as C
from chainerlite.metrics import Classification, Quantiles, Ranking, Regression
from chainerlite.training import extensions as E
from tests.metrics.cutting import Longest, close

RANDOM = np.random.RandomState(0)
T = RANDOM.choice(3, 60, p=[0.7, 0.2, 0.1]).astype("i")
Y = (RANDOM.randn(60, 3) + np.eye(3)[T]).astype("f")
F1 = sk.f1_score(T, Y.argmax(1), average="macro")


def measured(y, t):
    return {
        "classes": Classification(y, t, by_class=True),
        "ranks": Ranking(y, t),
        "fit": Regression(y[:, 0], t),
        "spread": Quantiles(y),
        "own": Longest(C.backend.CpuDevice().send(y), scale=2.0),
    }


def of_the_whole(prefix, y=Y, t=T):
    found = (C.DictSummary() << measured(y, t)).compute_mean()
    return {prefix + key: close(np.asarray(value).tolist()) for key, value in found.items()}


class Measuring(C.Link):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.w = C.Parameter(np.zeros((), "f"))

    def forward(self, y, t):
        C.report(measured(y, t), self)
        return self.w * 0


class OwnEvaluator(E.Evaluator):
    def evaluate(self):
        summary = C.DictSummary()
        for batch in self.get_iterator("main").reset() or self.get_iterator("main"):
            with C.report_scope(observation := {}):
                self.get_target("main")(*C.dataset.concat_examples(batch))
            summary.add(observation)
        return summary.compute_mean()
