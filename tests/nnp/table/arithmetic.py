"""Arithmetic and mathematics. Mod2 of integers and BitShift are in ``test_arithmetic.py``."""

import numpy as np

from tests.nnp.table.row import Row, uniform

HALVES = np.array([0, 0.5, -0.5, 1.5, -2.5, 0.49999997, -1.2, 3])
ANYWHERE = "Identity Exp Sin Cos Tan Sinh Cosh ATan ASinh Erf"
WITH_SCALAR = "AddScalar MulScalar PowScalar RSubScalar RDivScalar RPowScalar"

ROWS = [
    *(Row(kind, (2, 3)) for kind in ANYWHERE.split()),
    *(Row(kind, uniform(-0.9, 0.9, 5)) for kind in ("ASin", "ACos", "ATanh")),
    *(Row(kind, uniform(1.1, 9, 5)) for kind in ("Log", "ACosh")),
    *(Row(kind, x) for kind in ("Abs", "Round", "Ceil", "Floor") for x in (HALVES, ())),
    Row("Round", np.array([8388609]), tolerance=0),
    Row("Sign", HALVES, alpha=0.25),
    Row("Sign", ()),
    *(Row(kind, (2, 1, 3), (1, 4, 3)) for kind in "Add2 BcAdd2 Sub2 Mul2 Div2 ATan2".split()),
    Row("Pow2", uniform(0.5, 2, 2, 1), (2, 3)),
    *(Row(kind, *[(2, 3)] * count) for kind in ("AddN", "MulN") for count in (1, 3)),
    *(Row(kind, uniform(0.5, 2, 2, 3), val=1.7) for kind in WITH_SCALAR.split()),
    Row("PowScalar", HALVES, val=3),
    Row("RSubScalar", ()),
    *(Row("Mod2", (3, 4), (1, 4), grads=(), fmod=fmod) for fmod in (False, True)),
    Row("Mod2", np.array([-7, 7, -6]), np.array([3, -3, 3]), grads=(), fmod=True),
]
