"""Several networks of one shape as a single wider one, which needs no format of its own."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax.scipy.linalg import block_diag

from tacit.core.networks import MLP, Actor


def averaged(actors: Sequence[Actor]) -> Actor:
    """The actor whose outputs are the mean of theirs. They must not read images."""
    if (count := len(actors)) == 1:
        return actors[0]
    bodies = [actor.body for actor in actors]
    weights = [block_diag(*layer) for layer in zip(*(body.weights for body in bodies), strict=True)]
    biases = [jnp.concatenate(layer) for layer in zip(*(b.biases for b in bodies), strict=True)]
    weights[0] = weights[0].reshape(count, -1, len(biases[0])).sum(axis=0)
    weights[-1] = weights[-1].reshape(len(weights[-1]), count, -1).mean(axis=1)
    biases[-1] = biases[-1].reshape(count, -1).mean(axis=0)
    spreads = [actor.log_std for actor in actors if actor.log_std is not None]
    log_std = jnp.stack(spreads).mean(axis=0) if spreads else None
    return Actor(MLP(tuple(weights), tuple(biases), bodies[0].activation), log_std)
