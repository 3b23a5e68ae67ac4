"""Solvers' settings, and the real nnabla's results: ``python -m tests.nnp.solver_cases PYTHON``.

nnabla needs an older Python than chainerlite, so this file also runs there, as a script. It
calls nnabla's solvers itself, as nnabla's loader has no Lamb or Lion and drops ``bias_correction``.
"""

import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np

DATA = Path(__file__).parent.parent / "data" / "nnp" / "solvers.npz"
STEPS, DECAY = 8, 0.875  # of the learning rate, at each step

_BETAS = {"beta1": 0.75, "beta2": 0.875}
_ADAM = {"alpha": 0.125, **_BETAS, "eps": 1e-3}
_BOUNDS = {**_ADAM, "final_lr": 0.125}
_LAMB = {"eta": 0.125, **_BETAS, "eps": 1e-3}
_FLAGS = "amsgrad", "weight_decouple", "fixed_decay", "rectify"
_SETTINGS = [
    ("Sgd", {"lr": 0.125}),
    ("SgdW", {"lr": 0.125, "momentum": 0.75, "wd": 0.03125}),
    ("Momentum", {"lr": 0.125, "momentum": 0.75}),
    ("Lars", {"lr": 0.5, "momentum": 0.75, "coefficient": 0.25, "eps": 1e-6}),
    ("Nesterov", {"lr": 0.125, "momentum": 0.75}),
    ("Adadelta", {"lr": 0.5, "decay": 0.75, "eps": 1e-2}),
    ("Adagrad", {"lr": 0.125, "eps": 1e-3}),
    ("RMSprop", {"lr": 0.125, "decay": 0.75, "eps": 1e-3}),
    ("RMSpropGraves", {"lr": 0.0625, "decay": 0.75, "momentum": 0.5, "eps": 1e-2}),
    ("Adam", _ADAM),
    ("AdamW", {**_ADAM, "wd": 0.03125}),
    ("Adamax", _ADAM),
    ("AdaBound", {**_BOUNDS, "gamma": 0.5}),
    ("Lion", {"lr": 0.125, **_BETAS}),
    ("Lamb", {**_LAMB, "gamma_l": 1e-6, "gamma_u": 10, "bias_correction": False}),
    ("Lamb", {**_LAMB, "gamma_l": 0.25, "gamma_u": 0.5, "bias_correction": True}),
    *(("AMSGRAD", {**_ADAM, "bias_correction": each}) for each in (False, True)),
    # nnabla's upper bound is wrong, so these rates never reach it.
    *(
        ("AMSBound", {**_BOUNDS, "final_lr": 0.5, "gamma": 0.125, "bias_correction": each})
        for each in (False, True)
    ),
    *(
        ("AdaBelief", {**_ADAM, "wd": 0.03125, **dict(zip(_FLAGS, flags))})  # noqa: B905
        for flags in itertools.product((False, True), repeat=4)
    ),
]
CASES = {
    f"{kind}-{index}{'-decayed' * bool(decay)}": (kind, fields, decay)
    for index, (kind, fields) in enumerate(_SETTINGS)
    for decay in (0, 0.0625)
}


def problem():
    """Returns weights, a bias of zeros, and for each step the gradient of both."""
    random = np.random.RandomState(0)
    w, gradients = random.randn(5).astype("f"), random.randn(STEPS, 5).astype("f")
    return w, np.zeros(5, "f"), gradients


def in_nnabla():
    import nnabla
    from nnabla import solvers

    results = {}
    for name, (kind, fields, decay) in CASES.items():
        *arrays, gradients = problem()
        variables = [nnabla.Variable.from_numpy_array(each, need_grad=True) for each in arrays]
        solver = getattr(solvers, kind)(**fields)
        solver.set_parameters({"w": variables[0], "b": variables[1]})
        rate = solver.learning_rate()
        for step, gradient in enumerate(gradients):
            for variable in variables:
                variable.g = gradient
            if decay:
                solver.weight_decay(decay)
            solver.set_learning_rate(rate * DECAY**step)
            solver.update()
        results[name] = np.stack([each.d for each in variables])
    np.savez(DATA, names=list(results), results=list(results.values()))


if __name__ == "__main__":
    if sys.argv[1] == "--in-nnabla":
        in_nnabla()
    else:
        subprocess.run([sys.argv[1], "-I", __file__, "--in-nnabla"], check=True)
