"""Classifier, which adds a loss and an accuracy to a model and reports both."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from chainerlite import functions
from chainerlite.backend._checks import InvalidType
from chainerlite.functions._loss import softmax_cross_entropy
from chainerlite.link._chain import Chain
from chainerlite.link._link import expect_instance
from chainerlite.reporter import report

_MEASURES = functions.accuracy, functions.precision, functions.recall, functions.f1_score


class Classifier(Chain):
    """Returns ``lossfun(predictor(x), t)``, and reports it as ``loss`` beside ``accuracy``.

    ``label_key`` is the position or keyword of the labels among the arguments. The others go
    to the predictor. The last results stay in ``y``, ``loss`` and ``accuracy``. The accuracy
    leaves out the labels that `functions.softmax_cross_entropy` was told to ignore.
    """

    compute_accuracy = True
    y: Any = None
    loss: Any = None
    accuracy: Any = None

    def __init__(
        self,
        predictor: Callable[..., Any],
        lossfun: Callable[..., Any] = softmax_cross_entropy,
        accfun: Callable[..., Any] | None = functions.accuracy,
        label_key: int | str = -1,
    ) -> None:
        if not isinstance(label_key, int | str):
            raise TypeError(f"Classifier: label_key must be an int or a str, got {label_key!r}")
        expect_instance("Classifier", predictor)
        super().__init__()
        self.lossfun = lossfun
        self.accfun = accfun
        self.label_key = label_key
        with self.init_scope():
            self.predictor = predictor

    def forward(self, *args: Any, **kwargs: Any) -> Any:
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
        keep("loss", self.lossfun(self.y, t))
        report({"loss": self.loss}, self)
        if self.compute_accuracy and self.accfun is not None:
            try:
                keep("accuracy", self.accfun(self.y, t, **self._ignoring()))
            except InvalidType as error:
                error.add_note("If there are no classes, set Classifier.compute_accuracy = False.")
                raise
            report({"accuracy": self.accuracy}, self)
        return self.loss

    def _ignoring(self) -> dict[str, int]:
        """Returns the keyword that has a stock measure leave out what the loss did."""
        label = getattr(self.loss, "_ignore_label", None)
        return {} if label is None or self.accfun not in _MEASURES else {"ignore_label": label}
