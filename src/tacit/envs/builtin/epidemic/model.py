"""What a compartmental model is, and how it is integrated."""

import abc
from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias

import jax
import jax.numpy as jnp

from tacit.core.arrays import Array
from tacit.core.modules import Module
from tacit.envs.environment import Gauge

People: TypeAlias = Any
"""A named tuple with the number of people in each compartment."""


class Model(Module):
    """Differential equations for an epidemic, with time in days.

    Attributes:
        steps_a_day: Runge-Kutta steps. A model whose fastest rate is over 2.7 times this diverges.
        caveat: What a reader of its results must know.
    """

    steps_a_day: ClassVar[int] = 2
    caveat: ClassVar[str] = ""

    @abc.abstractmethod
    def start(self, key: jax.Array) -> tuple[People, Any]:
        """The people when an episode starts, and its parameters: any tree of arrays."""

    @abc.abstractmethod
    def rates(self, people: People, parameters: Any, level: Array) -> People:
        """Each compartment's change a day, at a lockdown level from 0 to 4."""

    def gauges(self, people: People) -> Sequence[Gauge]:
        """What the report draws of the people. By default, every compartment."""
        return [Gauge("Compartments", name, count) for name, count in people._asdict().items()]

    def run(
        self, people: People, parameters: Any, level: Array, days: Array
    ) -> tuple[People, People]:
        """The people some whole days later, and the change in each compartment.

        The change is summed apart: in single precision, a few people vanish beside ten million.
        """
        h = 1 / self.steps_a_day

        def step(_: Array, carry: tuple[People, People]) -> tuple[People, People]:
            now, change = carry
            k1 = self.rates(now, parameters, level)
            k2 = self.rates(_plus(now, h / 2, k1), parameters, level)
            k3 = self.rates(_plus(now, h / 2, k2), parameters, level)
            k4 = self.rates(_plus(now, h, k3), parameters, level)
            slope = jax.tree.map(lambda a, b, c, d: a + 2 * (b + c) + d, k1, k2, k3, k4)
            return _plus(now, h / 6, slope), _plus(change, h / 6, slope)

        first = (people, jax.tree.map(jnp.zeros_like, people))
        last: tuple[People, People] = jax.lax.fori_loop(0, days * self.steps_a_day, step, first)
        return last


def _plus(people: People, days: float, rates: People) -> People:
    return jax.tree.map(lambda count, rate: count + days * rate, people, rates)
