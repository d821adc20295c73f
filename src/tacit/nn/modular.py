"""The network of an agent that keeps a game's rules apart from each partner's conventions."""

import dataclasses
from typing import ClassVar, Self

import equinox as eqx
import jax
import numpy as np

from tacit.core.arrays import Array, namespace
from tacit.core.modules import Module, storable
from tacit.core.stacks import member
from tacit.nn.torsos import MLP


@storable("modular")
class Modular(Module):
    """With partner i, the logits are the task module's plus those of partner module i.

    Attributes:
        task: Maps features to logits. Its last hidden layer is the latent z.
        partners: Each maps z to logits. Their weights are stacked along a leading axis.
        known: The identity of each module's partner, unless the modules have been trained as one.
        task_logits: If False the task module gives z alone, and its logits count as zeros.
    """

    task: MLP
    partners: MLP
    known: Array | None
    task_logits: bool = eqx.field(static=True, default=True)

    log_std: ClassVar[None] = None

    def __call__(self, features: Array) -> tuple[Array, None]:
        """For a partner who could be anyone, the modules count by their mean."""
        rules, conventions = self.logits(features)
        return rules + conventions.mean(axis=0), None

    @property
    def count(self) -> int:
        return len(self.partners.biases[0])

    def logits(self, features: Array) -> tuple[Array, Array]:
        """The task module's, and each partner module's along a leading axis."""
        latent = self.task.latent(features)
        conventions = each(self.partners, latent)
        if not self.task_logits:
            return namespace(latent).zeros_like(conventions[0]), conventions
        return self.task.head(latent), conventions

    def index(self, identity: int) -> int | None:
        """The number of this partner's module, if it has one."""
        known = [] if self.known is None else np.asarray(self.known).tolist()
        return known.index(identity) if identity in known else None

    def as_one(self) -> Self:
        """For a learner that trains the modules' mean, after which they stand for no partner."""
        return dataclasses.replace(self, known=None)

    def only(self, index: int) -> Self:
        partners, known = jax.tree.map(
            lambda stack: stack[index : index + 1], (self.partners, self.known)
        )
        return dataclasses.replace(self, partners=partners, known=known)


def each(stack: MLP, rows: Array) -> Array:
    """The outputs of networks whose weights are stacked, all for the same rows."""
    if namespace(rows) is not np:
        return jax.vmap(lambda network: network(rows))(stack)
    return np.stack([member(stack, index)(rows) for index in range(len(stack.biases[0]))])
