"""What the stock optimizers and their rules have in common."""

from __future__ import annotations

import dataclasses
import inspect
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

from chainerlite._autograd import Parameter
from chainerlite._kernels.fusion import Fused
from chainerlite.backend._arrays import Array
from chainerlite.optimizer._optimizer import GradientMethod
from chainerlite.optimizer._rule import Hyperparameter, HyperparameterProxy, UpdateRule

_Optimizer = TypeVar("_Optimizer", bound="StockOptimizer")

_FOREIGN_KEYWORDS = {
    "lr": "Adam calls it alpha, and AdaDelta has none",
    "momentum": "MomentumSGD and NesterovAG have one",
    "weight_decay": "after setup, call add_hook(chainer.optimizer_hooks.WeightDecay(rate))",
}
_RULE_DOC = """The `UpdateRule` that `{optimizer}` gives to each parameter.

{state}

Args:
    parent_hyperparam: The `Hyperparameter` to follow, or None for the defaults of `{optimizer}`.
    *args: The arguments of `{optimizer}`, for this rule alone. One that is None or left out
        follows ``parent_hyperparam``.
    **kwargs: The same, by name.
"""


class StockRule(UpdateRule):
    """A rule whose `step` calls a kernel, and so serves every device.

    After ``parent_hyperparam`` it takes the arguments of its optimizer, as values of its own.
    """

    is_elementwise = True
    _state_fits_param = True
    _always_fp32 = True  # in float16 an eps is 0, a squared gradient underflows, and steps vanish
    formula: ClassVar[Fused]
    _arguments: ClassVar[inspect.Signature]

    def __init__(
        self, parent_hyperparam: Hyperparameter | None = None, *args: Any, **kwargs: Any
    ) -> None:
        if parent_hyperparam is None:
            parent_hyperparam = Hyperparameter()
            vars(parent_hyperparam).update(
                {name: each.default for name, each in self._arguments.parameters.items()}
            )
        super().__init__(parent_hyperparam)
        if args or kwargs:
            given = self._arguments.bind(*args, **kwargs).arguments
            vars(self.hyperparam).update({k: v for k, v in given.items() if v is not None})

    def init_state(self, param: Parameter) -> None:
        for name in self.formula.state:
            self._state[name] = param.xp.zeros(param.shape, param.dtype)

    def step(self, array: Array, grad: Array, hp: dict[str, Any]) -> None:
        """Applies the optimizer's formula once, to ``array`` and to the rule's state, in place.

        Args:
            array: The values of the parameter.
            grad: Its gradient, of the same shape.
            hp: The hyperparameters by name, as ``hyperparam.get_dict()`` gives them.
        """
        self.formula(hp, grad, array, *map(self._state.__getitem__, self.formula.state))

    def update_core_cpu(self, param: Parameter) -> None:
        if (grad := param.grad) is not None:
            hp = self.hyperparam.get_dict()
            try:
                self.step(param.array, grad, hp)
            except TypeError as error:
                for name, value in hp.items():
                    if isinstance(value, str):  # as YAML reads 1e-3, and argparse anything
                        cure = "convert it with float()"
                        raise TypeError(
                            f"{name} must be a number, got {value!r}; {cure}"
                        ) from error
                raise

    update_core_gpu = update_core_cpu


class StockOptimizer(GradientMethod):
    """``class SGD(StockOptimizer, rule=SGDRule)`` gives each parameter such a rule."""

    _rule_type: ClassVar[type[StockRule]]

    def __init_subclass__(cls, rule: type[StockRule] | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if rule is not None:
            cls._rule_type = rule

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """Answers a keyword of another framework's optimizer with what stands for it here."""
        for keyword in kwargs.keys() & _FOREIGN_KEYWORDS.keys():
            if cls.__init__.__module__.startswith(__package__):  # a subclass may take any
                known = list(inspect.signature(cls).parameters)
                if keyword not in known:
                    cure = _FOREIGN_KEYWORDS[keyword]
                    if keyword == "weight_decay" and cls.__name__ == "AdamW":
                        cure = "pass weight_decay_rate=alpha * weight_decay"
                    raise TypeError(
                        f"{cls.__name__}: takes {', '.join(known)}, got {keyword}; {cure}"
                    )
        optimizer = super().__new__(cls)
        optimizer.hyperparam = Hyperparameter()  # for __init__ to put the fields in
        return optimizer

    def __post_init__(self) -> None:
        """Calls the ``__init__`` of the other bases, as that of a dataclass does not."""
        given = vars(self.hyperparam)
        super().__init__()
        vars(self.hyperparam).update(given)

    def create_update_rule(self) -> StockRule:
        return self._rule_type(self.hyperparam)


@dataclass_transform(eq_default=False)
def hyperparameters(cls: type[_Optimizer]) -> type[_Optimizer]:
    """Makes each field of an optimizer an argument and a hyperparameter, of its rule too.

    A rule with no docstring gets one that points to the optimizer.
    """
    dataclasses.dataclass(eq=False, repr=False)(cls)
    rule = cls._rule_type
    rule._arguments = arguments = inspect.signature(cls)
    if rule.__doc__ is None:
        names = ", ".join(f"``{name}``" for name in rule.formula.state)
        state = f"Its ``state`` has {names}." if names else "It has no state."
        rule.__doc__ = _RULE_DOC.format(optimizer=cls.__name__, state=state)
    for name in arguments.parameters:
        setattr(cls, name, HyperparameterProxy(name))
    return cls
