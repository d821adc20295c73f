"""The model of COVID-19 that Prague et al. (2020) fitted to the regions of France."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from tacit.core.arrays import Array
from tacit.core.settings import checked
from tacit.core.storage import PathLike
from tacit.envs.builtin.epidemic.lockdown import Epidemic, Model, Observation
from tacit.envs.builtin.epidemic.regions import Region, find_region
from tacit.envs.environment import Gauge

_CLINICAL = np.array([5.1, 30, 2.3, 0.55, 0.034], "f4")
"""The means of De, Dh, Di, α and r. Each has a standard deviation of a tenth of its mean."""
_REGIONAL_VARIANCES = np.array([1.4253e-5, 1.3265e-4, 52492])
"""Of b₀, Dq and E₀, which are log-normal."""
_BETA_DEVIATIONS = np.sqrt(np.array([3.5123e-3, 2.8009e-3, 2.8079e-3, 2.4195e-4], "f4"))
_LONGEST_HEAD_START = 20
_INTENSIVE_SHARE = 0.25
_NAMES = ("susceptible", "exposed", "ascertained", "removed", "unascertained", "in hospital")


class People(NamedTuple):
    S: Array
    E: Array
    I: Array  # noqa: E741
    R: Array
    A: Array
    H: Array


class Parameters(NamedTuple):
    """Rates a day. `transmission` is b/N at each lockdown level."""

    transmission: tuple[Array, ...]
    onset: Array
    admission: Array
    recovery: Array
    discharge: Array
    alpha: Array
    ascertained: Array


class SEIRAH(Model):
    """If `stochastic`, each episode draws the parameters, and how long the epidemic has run."""

    region: Region = eqx.field(static=True)
    stochastic: bool = eqx.field(static=True, default=True)

    caveat: ClassVar = (
        "This is a research model, fitted to France in spring 2020, and no basis for "
        "public-health advice. It has no imported cases and counts fractions of a person, so a "
        "long early lockdown can put its epidemic out for the year."
    )

    def start(self, key: jax.Array) -> tuple[People, Parameters]:
        if not self.stochastic:
            return self._outbreak(jnp.zeros(12))
        noise_key, days_key = jax.random.split(key)
        people, parameters = self._outbreak(jax.random.normal(noise_key, (12,)))
        days = jax.random.randint(days_key, (), 0, _LONGEST_HEAD_START + 1)
        return self.run(people, parameters, 0, days)[0], parameters

    def rates(self, people: People, parameters: Parameters, level: Array) -> People:
        p = parameters
        transmission = jax.lax.select_n(level, *p.transmission)
        infected = transmission * people.S * (people.I + p.alpha * people.A)
        fallen_ill = p.onset * people.E
        ascertained = p.ascertained * fallen_ill
        admitted, discharged = p.admission * people.I, p.discharge * people.H
        return People(
            S=-infected,
            E=infected - fallen_ill,
            I=ascertained - admitted - p.recovery * people.I,
            R=p.recovery * (people.I + people.A) + discharged,
            A=fallen_ill - ascertained - p.recovery * people.A,
            H=admitted - discharged,
        )

    def gauges(self, people: People) -> Sequence[Gauge]:
        return [
            *(Gauge("Compartments", *named) for named in zip(_NAMES, people, strict=True)),
            Gauge("Intensive care", "patients", _INTENSIVE_SHARE * people.H),
            Gauge("Intensive care", "beds", jnp.float32(self.region.icu_beds)),
        ]

    def _outbreak(self, noise: Array) -> tuple[People, Parameters]:
        """The first day, from twelve standard normal numbers. Zeros give each median."""
        region = self.region
        De, Dh, Di, alpha, r = _CLINICAL * (1 + 0.1 * noise[:5])
        means = np.array([region.b0_mean, region.Dq_mean, region.E0_mean])
        spread = 1 + _REGIONAL_VARIANCES / means**2
        b0, Dq, E = means / np.sqrt(spread) * jnp.exp(np.sqrt(np.log(spread)) * noise[5:8])
        betas = np.array(region.betas, "f4") + _BETA_DEVIATIONS * noise[8:]
        effects = jnp.exp(jnp.cumulative_sum(betas, include_initial=True))
        E, I, A, H = map(_whole, (E, region.I0, region.I0 * (1 - r) / r, region.H0))  # noqa: E741
        people = People(region.population - (E + I + A + H), E, I, jnp.float32(0), A, H)
        transmission = tuple(b0 * effects / region.population)
        return people, Parameters(transmission, 1 / De, 1 / Dq, 1 / Di, 1 / Dh, alpha, r)


def epidemic(
    region: str = "IDF",
    stochastic: bool = True,
    horizon: int = 364,
    days: int = 7,
    observation: Observation = "extended",
    regions: PathLike | None = None,
    time_limit: int | None = None,
) -> Epidemic:
    """`tacit/Epidemic-v0`: the fitted model of one region, with deaths and GDP loss as its costs.

    Args:
        regions: A CSV file to find the region in, in place of the French table.
    """
    model = SEIRAH(find_region(region, regions), checked("stochastic", stochastic, bool))
    return Epidemic(
        model, horizon=horizon, days=days, observation=observation, time_limit=time_limit
    )


def _whole(count: Array) -> Array:
    return jnp.floor(jnp.float32(count))
