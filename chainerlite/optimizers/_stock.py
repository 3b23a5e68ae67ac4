"""What the stock optimizers and their rules have in common."""

from __future__ import annotations

import inspect
from typing import Any, ClassVar

from chainerlite._autograd import Parameter
from chainerlite._kernels.fusion import Fused
from chainerlite.backend._arrays import Array
from chainerlite.optimizer._optimizer import GradientMethod
from chainerlite.optimizer._rule import Hyperparameter, HyperparameterProxy, UpdateRule


class StockRule(UpdateRule):
    """A rule whose `step` calls a kernel, and so serves every device.

    After ``parent_hyperparam`` it takes the arguments of its optimizer, as values of its own.
    """

    is_elementwise = True
    _state_fits_param = True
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
        self._zeros(param, *self.formula.state)

    def _zeros(self, param: Parameter, *names: str) -> None:
        for name in names:
            self._state[name] = param.xp.zeros(param.shape, param.dtype)

    def step(self, array: Array, grad: Array, hp: dict[str, Any]) -> None:
        self.formula(grad, array, *[self._state[name] for name in self.formula.state], **hp)

    def update_core_cpu(self, param: Parameter) -> None:
        if (grad := param.grad) is not None:
            self.step(param.array, grad, self.hyperparam.get_dict())

    update_core_gpu = update_core_cpu


class StockOptimizer(GradientMethod):
    """``class SGD(StockOptimizer, rule=SGDRule)`` has a hyperparameter for each argument."""

    _rule_type: ClassVar[type[StockRule]]

    def __init_subclass__(cls, rule: type[StockRule] | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if rule is not None:
            cls._rule_type, rule._arguments = rule, inspect.signature(cls)
            for name in rule._arguments.parameters:
                setattr(cls, name, HyperparameterProxy(name))

    def create_update_rule(self) -> StockRule:
        return self._rule_type(self.hyperparam)
