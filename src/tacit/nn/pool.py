"""The network of a pool of self-play partners."""

from tacit.core.arrays import Array
from tacit.core.modules import Module, storable
from tacit.nn.torsos import Actor


@storable("population")
class Population(Module):
    """Several actors in one policy, which plays as the first.

    Attributes:
        checkpoints: For each of some earlier times, the members as they were then.
    """

    members: tuple[Actor, ...]
    checkpoints: tuple[tuple[Actor, ...], ...]

    def __call__(self, features: Array) -> tuple[Array, Array | None]:
        return self.members[0](features)
