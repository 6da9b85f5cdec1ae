"""Simulated observational studies, each with a known effect of `t` on `y`.

A kind is a function of two generators and a number of rows. `law` draws the coefficients and
`rng` the rows, so the same law can give both a study and the large population that holds its truth.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

_POPULATION = 100_000
# Each has a mean near 0 and a standard deviation near 1 on a standard normal column.
_CURVES = [
    lambda x: (x**2 - 1) / 1.4,
    lambda x: (np.abs(x) - 0.8) / 0.6,
    lambda x: np.tanh(2 * x) / 0.8,
    lambda x: np.sin(2 * x) / 0.7,
]


@dataclass
class Study:
    frame: pd.DataFrame
    tiers: list
    # The true effect for each estimand.
    truths: dict
    variant: str = ""
    values: tuple = (0, 1)
    cluster: str | None = None
    weights: str | None = None
    # For a design that no search could find.
    graph: str | None = None

    @property
    def confounders(self):
        return self.tiers[0]


@dataclass
class _Rows:
    """What is recorded about each row, and what is true of it."""

    frame: pd.DataFrame
    propensity: np.ndarray
    effect: np.ndarray
    details: dict = field(default_factory=dict)


def study(kind, seed, n_rows=None):
    """The study has from 300 to 2,000 rows, unless `n_rows` says otherwise."""

    def stream(number):
        return np.random.default_rng([seed, number, *kind.__name__.encode()])

    rng = stream(1)
    rows = kind(stream(0), rng, n_rows or int(300 * (2000 / 300) ** rng.random()))
    everyone = kind(stream(0), stream(2), _POPULATION)
    p, weight = everyone.propensity, everyone.frame.get("weight", 1)
    shares = {"ate": np.ones_like(p), "att": p, "atc": 1 - p, "overlap": p * (1 - p)}
    truths = {k: float(np.average(everyone.effect, weights=weight * s)) for k, s in shares.items()}
    later = [name for name in ("t", "mediator", "y", "consequence") if name in rows.frame]
    first = [name for name in rows.frame if name not in (*later, "clinic", "weight")]
    return Study(rows.frame, [first, *([name] for name in later)], truths, **rows.details)


def _normal(law, rng, n, k):
    """Standard normal columns with a correlation of up to 0.3."""
    shared = law.uniform(0, 0.3)
    return (1 - shared) ** 0.5 * rng.normal(size=(n, k)) + shared**0.5 * rng.normal(size=(n, 1))


def _frame(x):
    return pd.DataFrame(x, columns=[f"x{at}" for at in range(x.shape[1])])


def _confounding(law, terms, strength):
    """The log odds of treatment and the untreated mean. Each term biases the same way."""
    k = terms.shape[1]
    signed = terms * law.choice([-1, 1], k) / k**0.5
    odds, mean = (signed @ law.uniform(0.5, 1.5, k) for _ in range(2))
    return strength * odds + law.uniform(-1, 0.3), 1.5 * mean


def _effect(law, modifier):
    """In half of the studies the effect varies between rows."""
    return law.uniform(0, 1) + law.integers(2) * law.uniform(-0.6, 0.6) * modifier


def _observe(law, rng, frame, odds, mean, effect, luck=None, **details):
    """Treat the rows. A third of the studies record a mediator, and a third a consequence."""
    n, p = len(frame), expit(odds)
    t = ((rng.random(n) if luck is None else luck) < p).astype(int)
    noise = rng.standard_t(5, n) / 1.3 if law.integers(2) else rng.normal(size=n)
    carried = rng.normal(size=n)
    y = mean + effect * t + 0.5 * carried + noise * (1 + law.uniform(0, 0.5) * t)
    later = [{}, {"mediator": t + carried}, {"consequence": y + rng.normal(size=n)}]
    return _Rows(frame.assign(t=t, y=y, **later[law.integers(3)]), p, effect, details)


def _plain(law, rng, frame, terms, strength=0.9, **details):
    odds, mean = _confounding(law, terms, strength)
    return _observe(law, rng, frame, odds, mean, _effect(law, terms[:, 0]), **details)


def _bent(law, x):
    """Each column through a curve, and the product of the first two."""
    curves = [_CURVES[law.integers(len(_CURVES))](column) for column in x.T]
    return np.column_stack([*curves, x[:, 0] * x[:, 1]])


def weak(law, rng, n):
    """From 15 to 30 confounders, each too weak for a search to be sure of."""
    x = _normal(law, rng, n, law.integers(15, 31))
    odds, mean = _confounding(law, x, 0.6)
    return _observe(law, rng, _frame(x), odds, mean / 2, _effect(law, x[:, 0]))


def strong(law, rng, n):
    """Four strong confounders, and four columns that are none."""
    x = _normal(law, rng, n, 8)
    return _plain(law, rng, _frame(x), x[:, :4], law.uniform(1, 1.5))


def skewed(law, rng, n):
    """Log-normal confounders. Three act through their logs, and two in their raw units."""
    x = _normal(law, rng, n, 5)
    raw = np.exp(x * np.r_[law.uniform(0.8, 1.5, 3), law.uniform(0.5, 0.9, 2)])
    terms = np.column_stack([x[:, :3], raw[:, 3:] - 1.3])
    return _plain(law, rng, _frame(raw * 10.0 ** law.integers(4, size=5)), terms)


def curved(law, rng, n):
    """U shapes, saturation, waves and a product."""
    x = _normal(law, rng, n, 5)
    return _plain(law, rng, _frame(x), _bent(law, x[:, :4]), 0.8)


def coded(law, rng, n):
    """Sites of unequal size. They are named by labels or by arbitrary whole numbers."""
    x, k = _normal(law, rng, n, 2), law.integers(5, 16)
    site = rng.choice(k, n, p=law.dirichlet(np.full(k, 4)))
    job, sex = rng.integers(4, size=n), rng.integers(2, size=n)
    variant = str(law.choice(["labels", "codes"]))
    codes = law.choice(law.choice([k, 900]), k, replace=False) + 1
    names = codes if variant == "codes" else np.array([f"site {code}" for code in codes])
    frame = _frame(x).assign(site=names[site], job=np.array(list("abcd"))[job], sex=sex)
    levels = [1.5 * law.normal(size=k)[site], law.normal(size=4)[job], 2 * sex - 1]
    return _plain(law, rng, frame, np.column_stack([*levels, x]), 0.8, variant=variant)


def missing_confounders(law, rng, n):
    """Two confounders each lack 10 to 35% of their values, at random given a complete column."""
    x, cause = _normal(law, rng, n, 4), str(law.choice(["nothing", "x3", "t", "y"]))
    shape = str(law.choice(["straight", "curved"], p=[0.6, 0.4]))
    terms = _bent(law, x) if shape == "curved" else x
    rows = _plain(law, rng, _frame(x), terms, 0.8, variant=f"{shape}, by {cause}")
    seen = rows.frame.get(cause)
    push = 0 if seen is None else (seen - seen.mean()) / seen.std()
    for name in ("x0", "x1"):
        lost = rng.random(n) < expit(law.uniform(-2.4, -0.8) + law.choice([-1, 1]) * push)
        rows.frame.loc[lost, name] = np.nan
    return rows


def missing_outcomes(law, rng, n):
    """Dropping out depends on the treatment and on a confounder that changes the effect."""
    x = _normal(law, rng, n, 5)
    effect = law.uniform(0, 1) + law.uniform(0.3, 0.7) * x[:, 0]
    rows = _observe(law, rng, _frame(x), *_confounding(law, x, 0.8), effect)
    push = law.choice([-0.8, 0.8]) * x[:, 0] + law.uniform(-0.7, 0.7) * rows.frame.t
    rows.frame.loc[rng.random(n) < expit(law.uniform(-2, -0.8) + push), "y"] = np.nan
    return rows


def clusters(law, rng, n):
    """From 26 to 67 clinics of unequal size, which differ in their outcomes and their effects."""
    k, variant = round(1.5 * n**0.5), str(law.choice(["by cluster", "within clusters"]))
    clinic = rng.choice(k, n, p=rng.dirichlet(np.full(k, 2)))
    trait, habit, level, response = rng.normal(size=(4, k))[:, clinic]
    x = np.column_stack([_normal(law, rng, n, 3), trait])
    odds, mean = _confounding(law, x, 0.8)
    if variant == "by cluster":
        odds, luck = 0.6 * trait, ndtr(habit)
    else:
        luck = ndtr(0.5 * habit + 0.75**0.5 * rng.normal(size=n))
    frame, effect = _frame(x).assign(clinic=clinic), _effect(law, x[:, 0])
    mean += law.uniform(0.3, 0.8) * level + law.uniform(0, 0.4) * response * (luck < expit(odds))
    return _observe(law, rng, frame, odds, mean, effect, luck, variant=variant, cluster="clinic")


def few_events(law, rng, n):
    """A binary outcome that about 2 to 8% of the rows have. The effect is a difference in risk."""
    x = _normal(law, rng, n, 5)
    odds, mean = _confounding(law, x, 0.8)
    base, shift = law.uniform(-4.2, -3) + mean / 2, law.uniform(-0.7, 0.9)
    t = (rng.random(n) < expit(odds)).astype(int)
    y = (rng.random(n) < expit(base + shift * t)).astype(int)
    return _Rows(_frame(x).assign(t=t, y=y), expit(odds), expit(base + shift) - expit(base))


def survey(law, rng, n):
    """Rows with a larger effect are sampled more often, for a reason that is partly unrecorded."""
    x, hidden = _normal(law, rng, 4 * n, 5), rng.normal(size=4 * n)
    chance = 0.1 + 0.9 * expit(law.uniform(0.5, 1.5) * (x[:, 0] + hidden) - 0.5)
    taken = np.flatnonzero(rng.random(4 * n) < chance)[:n]
    x, hidden, frame = x[taken], hidden[taken], _frame(x[taken]).assign(weight=1 / chance[taken])
    effect = law.uniform(0, 1) + law.uniform(0.2, 0.5) * (x[:, 0] + hidden)
    return _observe(law, rng, frame, *_confounding(law, x, 0.8), effect, weights="weight")


def dose(law, rng, n):
    """A numeric treatment, raised from 4 to 6. Its effect is straight, or levels off."""
    x, variant = _normal(law, rng, n, 5), str(law.choice(["straight", "saturating"]))
    push, mean = _confounding(law, np.column_stack([x[:, :3], _bent(law, x[:, 3:])]), 0.7)
    t, slope = 5.3 + push + rng.normal(size=n), 0.2 + _effect(law, x[:, 0]) / 2

    def response(t):
        return slope * (t - 5 if variant == "straight" else 1.5 * np.tanh(t - 4.5))

    y = mean + response(t) + rng.normal(size=n) * (1 + 0.2 * np.abs(t - 5))
    # A dose has no treated group, so every estimand is the mean over all rows.
    details = {"variant": variant, "values": (4, 6)}
    return _Rows(_frame(x).assign(t=t, y=y), np.full(n, 0.5), response(6) - response(4), details)


def front_door(law, rng, n):
    """The confounder is unmeasured, and a mediator carries the whole effect."""
    hidden, (pull, first, second) = rng.normal(size=n), law.uniform(0.5, 1.5, 3)
    t = (rng.random(n) < expit(pull * hidden)).astype(int)
    mediator = first * t + rng.normal(size=n)
    frame = pd.DataFrame({"t": t, "mediator": mediator})
    frame["y"] = second * mediator + 2 * hidden + rng.normal(size=n)
    graph = "t <-> y; t -> mediator -> y"
    return _Rows(frame, expit(pull * hidden), np.full(n, first * second), {"graph": graph})


KINDS = [
    *(weak, strong, skewed, curved, coded, missing_confounders, missing_outcomes),
    *(clusters, few_events, survey, dose),
]
