"""Makes low_digits.nnp, a network that tells the digits 0 to 4 apart. It needs nnabla 1.39.

The images are those of ../train_digits.py.
"""

from pathlib import Path

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import nnabla.solvers
import numpy as np
from nnabla.utils.save import save
from sklearn.datasets import load_digits

BATCH = 32


def scores(x: nn.Variable, training: bool) -> nn.Variable:
    for name, channels in ("block1", 16), ("block2", 32):
        x = PF.convolution(x, channels, (3, 3), pad=(1, 1), with_bias=False, name=name)
        x = F.relu(PF.batch_normalization(x, batch_stat=training, name=name))
        x = F.max_pooling(x, (2, 2))
    return PF.affine(F.dropout(x, 0.2) if training else x, 5, name="classes")


def main() -> None:
    random = np.random.RandomState(0)
    digits = load_digits(n_class=5)
    x, t = nn.Variable((BATCH, 1, 8, 8)), nn.Variable((BATCH, 1))
    trained, fixed = scores(x, training=True), scores(x, training=False)
    loss = F.softmax_cross_entropy(trained, t)
    mean = F.mean(loss)
    solver = nnabla.solvers.Adam()
    solver.set_parameters(nn.get_parameters())
    for _ in range(300):
        rows = random.choice(len(digits.target), BATCH, replace=False)
        x.d, t.d = digits.images[rows, None] / 16, digits.target[rows, None]
        mean.forward()
        solver.zero_grad()
        mean.backward()
        solver.update()
    networks = [
        ("training", {"loss": loss}, {"x": x, "t": t, "scores": trained}),
        ("runtime", {"y": F.softmax(fixed)}, {"x": x, "scores": fixed}),
    ]
    contents = {
        "networks": [
            {"name": name, "batch_size": BATCH, "outputs": outputs, "names": names}
            for name, outputs, names in networks
        ],
        "executors": [{"name": "runtime", "network": "runtime", "data": ["x"], "output": ["y"]}],
    }
    save(str(Path(__file__).with_name("low_digits.nnp")), contents)


if __name__ == "__main__":
    main()
