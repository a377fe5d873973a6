"""Planted problems."""

import numpy as np


def error(estimate, truth):
    unit = np.nanmax(np.abs(truth))
    return np.linalg.norm((estimate - truth) / unit) / np.linalg.norm(truth / unit)


def cp_tensor(shape, rank, seed=0, positive=False):
    rng = np.random.default_rng(seed)
    factors = [(rng.random if positive else rng.standard_normal)((size, rank)) for size in shape]
    operands = [item for mode, factor in enumerate(factors) for item in (factor, [mode, len(shape)])]
    return np.einsum(*operands, list(range(len(shape))))


def tucker_tensor(shape, ranks, seed=0):
    rng = np.random.default_rng(seed)
    tensor = rng.standard_normal(ranks)
    for size, rank in zip(shape, ranks, strict=True):
        tensor = np.tensordot(tensor, rng.standard_normal((size, rank)), (0, 1))
    return tensor


def damaged(truth, noise=0.0, missing=0.0, outliers=0.0, seed=1):
    """Outliers are 5 to 10 standard deviations off. Returns the data and where its outliers are."""
    rng = np.random.default_rng(seed)
    x = truth + noise * np.sqrt(np.mean(truth**2)) * rng.standard_normal(truth.shape)
    wild = rng.random(truth.shape) < outliers
    x[wild] += truth.std() * rng.uniform(5, 10, wild.sum()) * rng.choice([-1, 1], wild.sum())
    x[rng.random(truth.shape) < missing] = np.nan
    return x, wild & ~np.isnan(x)


def meters(series=12, days=28, seed=0):
    """Hourly series of different sizes, with a daily and a weekly cycle, slow drifts and noise in proportion."""
    rng, hours = np.random.default_rng(seed), np.arange(24 * days)
    day = 1 + 0.5 * np.sin(2 * np.pi * (hours + rng.uniform(0, 4, (series, 1))) / 24)
    week = 1 - rng.uniform(0.2, 0.4, (series, 1)) * (hours // 24 % 7 > 4)
    drift = np.zeros((series, hours.size))
    for hour in hours[1:]:
        drift[:, hour] = 0.95 * drift[:, hour - 1] + 0.015 * rng.standard_normal(series)
    return 10 ** rng.uniform(1, 3, (series, 1)) * day * week * (1 + drift + 0.02 * rng.standard_normal(drift.shape))


def with_outages(x, count, shortest, longest, seed=1):
    """Runs of NaN along the last mode."""
    rng, x = np.random.default_rng(seed), x.copy()
    for _ in range(count):
        *series, start = (rng.integers(size) for size in x.shape)
        x[(*series, slice(start, start + rng.integers(shortest, longest + 1)))] = np.nan
    return x


def gradients(slopes, factors):
    """For each of three CP factors, the gradient of a loss that has these derivatives at the entries."""
    a, b, c = factors
    return [
        np.einsum("ijk,jr,kr->ir", slopes, b, c),
        np.einsum("ijk,ir,kr->jr", slopes, a, c),
        np.einsum("ijk,ir,jr->kr", slopes, a, b),
    ]


def peaks(shape, rank, seed=0):
    """Factors whose columns are bell curves, like spectra."""
    rng = np.random.default_rng(seed)
    grids = [np.linspace(0, 1, size)[:, None] for size in shape]
    return [
        np.exp(-0.5 * ((grid - rng.uniform(0.15, 0.85, rank)) / rng.uniform(0.05, 0.15, rank)) ** 2) for grid in grids
    ]
