from chainerlite.functions._likelihood import bernoulli_nll, gaussian_kl_divergence, gaussian_nll

__all__ = ["bernoulli_nll", "gaussian_kl_divergence", "gaussian_nll"]
