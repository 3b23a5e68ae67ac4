"""Cases for every optimizer and hook, whose results in Chainer 7.8.1 are in the JSON beside this.

To write it again, run this file with a Python that has Chainer.
"""

import json
from pathlib import Path

import numpy as np

NUMBERS = Path(__file__).with_suffix(".json")
NAMES = (
    "SGD MomentumSGD CorrectedMomentumSGD NesterovAG AdaGrad AdaDelta RMSprop RMSpropGraves "
    "SMORMS3 MSVAG Adam AdamW AMSGrad AdaBound AMSBound"
).split()
ALL_NAMES = [*NAMES, "Adamax", "AdaBelief", "Lamb", "Lion"]  # with those that Chainer lacks
# The optimizer with its arguments, and the hook with its.
CASES = {
    **{name: (name, (), None, ()) for name in NAMES},
    "RMSprop inside": ("RMSprop", (0.1, 0.5, 0.3, True), None, ()),
    "MSVAG decaying": ("MSVAG", (0.2, 0.6, 0.5, 0.1), None, ()),
    "AMSBound tight": ("AMSBound", (0.2, 0.5, 0.6, 0.05, 2.0, 0.1, 0.7), None, ()),
    "WeightDecay": ("SGD", (0.1,), "WeightDecay", (0.3,)),
    "Lasso": ("SGD", (0.1,), "Lasso", (0.3,)),
    "GradientClipping": ("SGD", (0.1,), "GradientClipping", (2.2,)),
    "GradientHardClipping": ("SGD", (0.1,), "GradientHardClipping", (-0.2, 0.4)),
    "GradientLARS": ("SGD", (0.1,), "GradientLARS", (1.0, 0.2)),
    "GradientNoise": ("SGD", (0.1,), "GradientNoise", (0.5,)),
}


def moves(chainer, case, dtype="float64", device=-1):
    """Returns how far six steps take each weight."""
    name, arguments, hook, settings = CASES.get(case, (case, (), None, ()))
    np.random.seed(0)
    start, grads = np.random.randn(6).astype(dtype), np.random.randn(6, 6).astype(dtype)
    start[0] = grads[:, 1] = 0
    model = chainer.Link()
    with model.init_scope():
        model.a = chainer.Parameter(start[:5].copy())
        model.b = chainer.Parameter(start[5:].reshape(()).copy())
    optimizer = getattr(chainer.optimizers, name)(*arguments).setup(model.to_device(device))
    if hook is not None:
        optimizer.add_hook(getattr(chainer.optimizer_hooks, hook)(*settings))
    for grad in grads:
        model.a.grad, model.b.grad = model.device.send([grad[:5], grad[5:].reshape(())])
        optimizer.update()
    return np.append(*chainer.get_device(-1).send([model.a.array, model.b.array])) - start


if __name__ == "__main__":
    import chainer

    NUMBERS.write_text(json.dumps({case: moves(chainer, case).tolist() for case in CASES}) + "\n")
