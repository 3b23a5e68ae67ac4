from ._bounded import (
    Chisquare as Chisquare,
    Exponential as Exponential,
    Gamma as Gamma,
    LogNormal as LogNormal,
    Pareto as Pareto,
)
from ._discrete import (
    Bernoulli as Bernoulli,
    Categorical as Categorical,
    Geometric as Geometric,
    OneHotCategorical as OneHotCategorical,
    Poisson as Poisson,
)
from ._location_scale import (
    Cauchy as Cauchy,
    Gumbel as Gumbel,
    Laplace as Laplace,
    Normal as Normal,
    Uniform as Uniform,
)
from ._multivariate import (
    Beta as Beta,
    Dirichlet as Dirichlet,
    Independent as Independent,
    MultivariateNormal as MultivariateNormal,
)
