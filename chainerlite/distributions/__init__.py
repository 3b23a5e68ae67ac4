"""Probability distributions whose densities, entropies and divergences are differentiable.

An object is a batch of distributions. Its parameters are Variables or arrays of one floating-point
dtype, and broadcast to its ``batch_shape``. `Distribution` explains the methods. Every class here
has ``sample``, ``log_prob`` and ``prob``, and names the statistics that it has. Any other raises
NotImplementedError. `kl_divergence` takes two distributions of the same class, for all classes but
`Cauchy` and `Chisquare`.

Draws come from ``numpy.random``, also for parameters on a GPU. Each class says whether gradients
flow through them. The formulas that use a special function, such as `lgamma` or `ndtr`, need SciPy.

>>> from chainerlite import distributions as D
>>> loc = chainer.Variable(np.zeros(3))
>>> normal = D.Normal(loc, np.ones(3))
>>> normal.sample(5).shape
(5, 3)
>>> F.sum(normal.log_prob(np.array([1.0, 2.0, 3.0]))).backward()
>>> loc.grad.tolist()
[1.0, 2.0, 3.0]
"""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
