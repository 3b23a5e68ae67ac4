"""Classifier, which adds a loss and an accuracy to a model and reports both."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from typing import Any

from chainerlite import functions
from chainerlite._autograd.variable import Variable, handed_out
from chainerlite._errors import InvalidType
from chainerlite.functions._losses.common import softmax_cross_entropy
from chainerlite.link._chain import Chain
from chainerlite.link._link import expect_instance
from chainerlite.metrics._metric import Metric
from chainerlite.reporter import report
from chainerlite.reporter._metrics import is_metric

_MEASURES = functions.accuracy, functions.precision, functions.recall, functions.f1_score


class Classifier(Chain):
    """Adds a loss to a model, and reports that loss and the accuracy.

    Called with inputs ``x`` and labels ``t``, it returns ``lossfun(predictor(x), t)``, which is
    what an optimizer or an updater needs. In a Trainer the reported values become ``main/loss`` and
    ``main/accuracy``. To predict, call ``predictor`` itself.

    Args:
        predictor: The model, which with the default loss returns scores (N, classes). Its
            parameters are the only ones that this link has.
        lossfun: A function of the model's output and the labels that returns the loss.
        accfun: A function of the same two that returns the accuracy, or None to report none, as for
            regression. A stock one leaves out the labels that `F.softmax_cross_entropy` was told to
            ignore.
        label_key: The position or the keyword of the labels among the arguments of a call.
        metrics: Further metrics of `chainerlite.metrics` to report for each batch, by their keys,
            as in ``{"classes": Classification(top_k=5), "ranks": Ranking}``. Each is a class, or an
            empty metric with the settings to use. Stock ones follow a stock cross entropy, also
            inside a ``lossfun`` of your own, in which labels they ignore, and in taking the scores
            for logits.

    Attributes:
        y: The model's output in the last call.
        loss: The loss of the last call.
        accuracy: The accuracy of the last call.
        compute_accuracy: Set it to False to skip ``accfun``.

    >>> model = L.Classifier(L.Linear(2, 2, initialW=np.eye(2)))
    >>> x, t = np.array([[3, 1], [3, 1]], np.float32), np.array([0, 1])
    >>> round(model(x, t).item(), 3), model.accuracy.item()
    (1.127, 0.5)
    >>> model.predictor(x).shape
    (2, 2)
    """

    compute_accuracy = True
    y: Any = None
    loss: Any = None
    accuracy: Any = None
    _lite_metrics: Mapping[str, Any] = {}

    def __init__(
        self,
        predictor: Callable[..., Any],
        lossfun: Callable[..., Any] = softmax_cross_entropy,
        accfun: Callable[..., Any] | None = functions.accuracy,
        label_key: int | str = -1,
        *,
        metrics: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(label_key, int | str):
            raise TypeError(f"Classifier: label_key must be an int or a str, got {label_key!r}")
        expect_instance("Classifier", predictor)
        super().__init__()
        self.lossfun = lossfun
        self.accfun = accfun
        self.label_key = label_key
        if metrics is not None:
            self._lite_metrics = _empty_metrics(metrics)
        with self.init_scope():
            self.predictor = predictor

    def forward(self, *args: Any, **kwargs: Any) -> Variable:
        """Returns the loss of a batch, and reports it with the accuracy and the metrics.

        ``args`` and ``kwargs`` hold the labels, at ``label_key``, and the inputs of the predictor.
        With the default loss the labels are integers (N,), and the result is a scalar.
        """
        inputs, key = list(args), self.label_key
        has_labels = -len(args) <= key < len(args) if isinstance(key, int) else key in kwargs
        if not has_labels or len(args) + len(kwargs) < 2:
            raise ValueError(
                f"Classifier: needs inputs and labels (label_key={key!r}), got {len(args)} "
                f"arguments and the keywords {list(kwargs)}; to predict, call its .predictor"
            )
        t = inputs.pop(key) if isinstance(key, int) else kwargs.pop(key)
        own = vars(self)
        own["y"] = own["loss"] = own["accuracy"] = None  # the last graph goes before the next
        # A link's __setattr__ is slow, and only a subclass could give it anything to do here.
        keep = own.__setitem__ if type(self) is Classifier else self.__setattr__
        keep("y", self.predictor(*inputs, **kwargs))
        y = self.y if getattr(self.y, "_logits", None) is None else self._scores()
        if self._lite_metrics and isinstance(y, Variable):
            y._are_logits = False  # a lossfun of the user's may call a stock one
        keep("loss", self.lossfun(y, t))
        report({"loss": self.loss}, self)
        if self.compute_accuracy and self.accfun is not None:
            try:
                keep("accuracy", self.accfun(y, t, **self._ignoring()))
            except InvalidType as error:
                error.add_note("If there are no classes, set Classifier.compute_accuracy = False.")
                raise
            report({"accuracy": self.accuracy}, self)
        for key, empty in self._lite_metrics.items():
            report({key: self._measured(copy.deepcopy(empty), y, t)}, self)
        return self.loss

    @property
    def _stock_loss(self) -> str | None:
        """The name of the loss, if it is one of the two that take logits."""
        loss = getattr(self.lossfun, "func", self.lossfun)  # of a functools.partial
        is_stock = loss in (softmax_cross_entropy, functions.sigmoid_cross_entropy)
        return loss.__name__ if is_stock else None

    def _scores(self) -> Any:
        """Goes back before the last function of a loaded network, if the loss applies it too."""
        logits = self.y._logits
        return logits.scores if logits.loss == self._stock_loss else self.y

    def _measured(self, metric: Any, y: Any, t: Any) -> Any:
        if isinstance(metric, Metric):
            if (label := getattr(self.loss, "_ignore_label", None)) is not None:
                metric._unless_set(ignore_label=int(label))
            if self._stock_loss is not None or getattr(y, "_are_logits", False):
                metric._unless_set(from_logits=True, threshold=0.0)
        metric.add(*[handed_out(x) if isinstance(x, Variable) else x for x in (y, t)])
        return metric

    def _ignoring(self) -> dict[str, int]:
        """Returns the keyword that has a stock measure leave out what the loss did."""
        label = getattr(self.loss, "_ignore_label", None)
        return {} if label is None or self.accfun not in _MEASURES else {"ignore_label": label}


def _empty_metrics(metrics: Any) -> dict[str, Any]:
    needs = "Classifier: metrics needs keys and metrics, such as {'classes': Classification}"
    if not isinstance(metrics, Mapping):
        raise TypeError(f"{needs}, got {metrics!r}")
    found = {key: each() if isinstance(each, type) else each for key, each in metrics.items()}
    for key, metric in found.items():
        if key in ("loss", "accuracy"):
            raise ValueError(f"Classifier: reports {key!r} itself; give the metric another key")
        if not is_metric(metric):
            raise TypeError(f"{needs}, got {metric!r} as {key!r}")
        if isinstance(metric, Metric) and metric.count:
            raise ValueError(f"Classifier: needs an empty metric, got {metric!r} as {key!r}")
    return found
