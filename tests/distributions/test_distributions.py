"""The distributions against SciPy's."""

import itertools

import numpy as np
import pytest
from scipy import stats

import chainerlite
from chainerlite import distributions as D, gradient_check

P, L = np.array([0.2, 0.3, 0.5]), np.array([[1.0, 0], [0.5, 2]])


def times(a, array):
    return chainerlite.functions.broadcast_to(a, array.shape) * array


# How to make each from two positive numbers, in this library and in SciPy.
CASES = {
    "Bernoulli": (lambda a, b: D.Bernoulli(a / (a + b)), lambda a, b: stats.bernoulli(a / (a + b))),
    "Beta": (D.Beta, stats.beta),
    "Categorical": (
        lambda a, b: D.Categorical(logit=times(a, np.log(P))),
        lambda a, b: stats.rv_discrete(values=(range(3), P**a / sum(P**a))),
    ),
    "Cauchy": (D.Cauchy, stats.cauchy),
    "Chisquare": (lambda a, b: D.Chisquare(a), lambda a, b: stats.chi2(a)),
    "Dirichlet": (
        lambda a, b: D.Dirichlet(times(a, P) + b),
        lambda a, b: stats.dirichlet(a * P + b),
    ),
    "Exponential": (lambda a, b: D.Exponential(a), lambda a, b: stats.expon(scale=1 / a)),
    "Gamma": (D.Gamma, lambda a, b: stats.gamma(a, scale=b)),
    "Geometric": (lambda a, b: D.Geometric(1 / a), lambda a, b: stats.geom(1 / a)),
    "Gumbel": (D.Gumbel, stats.gumbel_r),
    "Independent": (
        lambda a, b: D.Independent(D.Normal(times(a, P), times(b, P)), 1),
        lambda a, b: stats.multivariate_normal(a * P, (b * P) ** 2),
    ),
    "Laplace": (D.Laplace, stats.laplace),
    "LogNormal": (
        lambda a, b: D.LogNormal(b, 1 / a),
        lambda a, b: stats.lognorm(1 / a, 0, np.exp(b)),
    ),
    "MultivariateNormal": (
        lambda a, b: D.MultivariateNormal(times(a, P[:2]), scale_tril=times(b, L)),
        lambda a, b: stats.multivariate_normal(a * P[:2], b * b * L @ L.T),
    ),
    "Normal": (D.Normal, stats.norm),
    "OneHotCategorical": (
        lambda a, b: D.OneHotCategorical(chainerlite.functions.softmax(times(a, np.log(P)), 0)),
        lambda a, b: stats.multinomial(1, P**a / sum(P**a)),
    ),
    "Pareto": (lambda a, b: D.Pareto(b, a + 2), lambda a, b: stats.pareto(a + 2, scale=b)),
    "Poisson": (lambda a, b: D.Poisson(a), lambda a, b: stats.poisson(a)),
    "Uniform": (lambda a, b: D.Uniform(loc=b, scale=a), lambda a, b: stats.uniform(b, a)),
}
A, B = np.array(3.0), np.array(1.5)
each_case = pytest.mark.parametrize("name", CASES)


def both(name, a=A, b=B):
    ours, theirs = CASES[name]
    return ours(chainerlite.Variable(a), chainerlite.Variable(b)), theirs(float(a), float(b))


def test_every_distribution_has_a_case():
    assert set(CASES) == set(D.__all__)


@each_case
def test_the_draws_and_their_density(name):
    ours, theirs = both(name)
    x = ours.sample(20_000).array
    assert x.shape == (20_000, *ours.batch_shape, *ours.event_shape)
    log_p = (getattr(theirs, "logpdf", None) or theirs.logpmf)(x.T if name == "Dirichlet" else x)
    np.testing.assert_allclose(ours.log_prob(x).array, log_p, 1e-6, 1e-9)
    assert -log_p.mean() == pytest.approx(theirs.entropy(), abs=0.05)


@pytest.mark.parametrize("name", sorted(CASES.keys() - {"Categorical", "Cauchy"}))
def test_the_moments(name):
    ours, theirs = both(name)
    for mine, other in ("mean", "mean"), ("variance", "var"), ("entropy", "entropy"):
        if (name, mine) not in UNDEFINED and (value := getattr(theirs, other, None)) is not None:
            expected = value() if callable(value) else value
            np.testing.assert_allclose(getattr(ours, mine).array, expected, 1e-6)


UNDEFINED = {(name, "entropy") for name in ("Geometric", "OneHotCategorical", "Poisson")}


@pytest.mark.parametrize("name", ["Cauchy", "Exponential", "Laplace", "Normal", "Uniform"])
def test_the_cumulative_function_and_its_inverse(name):
    ours, theirs = both(name)
    x = ours.icdf(P).array
    np.testing.assert_allclose([x, ours.cdf(x).array], [theirs.ppf(P), P])


@each_case
def test_the_gradient_of_the_log_density(name):
    x = both(name)[0].sample(4).array

    def log_prob(a, b):
        return CASES[name][0](a, b).log_prob(x) + 0 * b

    gradient_check.check_backward(log_prob, (A, B), np.ones(4), eps=1e-6)


def test_each_divergence_is_the_mean_difference_of_log_densities():
    checked = set()
    for first, second in itertools.product(CASES, repeat=2):
        (p, _), (q, _) = both(first), both(second, np.array(4.5), np.array(1.25))
        try:
            found = chainerlite.kl_divergence(p, q).item()
        except KeyError:
            continue
        x = p.sample(50_000).array
        expected = (p.log_prob(x) - q.log_prob(x)).array.mean()
        assert found == pytest.approx(expected, 0.1), (first, second)
        checked.add(first)
    assert len(checked) >= 15


def test_a_draw_of_a_normal_has_a_gradient_and_the_cross_entropy_adds_the_entropy():
    loc, scale = chainerlite.Variable(A), chainerlite.Variable(B)
    p, q = D.Normal(loc, scale), D.Normal(B, A)
    (x := p.sample()).backward()
    assert (loc.grad, scale.grad) == (1, pytest.approx((x.item() - A) / B))
    expected = p.entropy + chainerlite.kl_divergence(p, q)
    assert chainerlite.cross_entropy(p, q).item() == pytest.approx(expected.item())


@pytest.mark.parametrize(
    "name", "Beta Chisquare Exponential Gamma LogNormal Pareto Uniform".split()
)
def test_nothing_lies_outside_the_support(name):
    assert both(name)[0].log_prob(np.array(-1.0)).item() == -np.inf
