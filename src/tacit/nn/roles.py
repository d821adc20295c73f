"""One policy for seats whose spaces differ.

Seats with the same spaces have the same role. The shared observation names the mover's role and has
a part for each, of which the others stay blank. The shared actions are the roles' side by side.
"""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Space, Tuple

from tacit.core import spaces, trees, values
from tacit.core.arrays import Array, namespace
from tacit.core.errors import EnvError
from tacit.core.trees import Tree
from tacit.nn.encoder import Encoder
from tacit.nn.policy import Policy
from tacit.nn.torsos import MLP


class Side(NamedTuple):
    """The spaces of one seat."""

    observation_space: Space
    action_space: Space


class Roles:
    """`shared` has the spaces of one policy for all seats: their own, if they are all alike."""

    def __init__(self, sides: Sequence[Side]) -> None:
        frozen = [tuple(map(spaces.Frozen, side)) for side in sides]
        distinct = list(dict.fromkeys(frozen))
        self._sides, self._roles = sides, [distinct.index(each) for each in frozen]
        self.differ, self._columns = len(distinct) > 1, list[slice]()
        if not self.differ:
            self.shared = sides[0]
            return
        parts: dict[str, Any] = {
            f"role_{role}": obs.space for role, (obs, _) in enumerate(distinct)
        }
        actions, self._columns = _side_by_side([action.space for _, action in distinct])
        if isinstance(actions, Discrete):
            parts["action_mask"] = MultiBinary(int(actions.n))
        self.shared = Side(Dict(role=Discrete(len(distinct)), **parts), actions)

    def shared_view(self, seat: int, view: Tree) -> Tree:
        """One of a seat's own observations, as the shared policy gets it."""
        if not self.differ:
            return view
        view = trees.tree_map(lambda x: x if isinstance(x, jax.Array) else np.asarray(x), view)
        role, xp = self._roles[seat], namespace(*trees.leaves(view))
        found = _padded(self.shared.observation_space, role, view, ())
        if isinstance(actions := self.shared.action_space, Discrete):
            own, batch = self._columns[role], trees.take(view, np.newaxis)
            mask = spaces.action_mask(batch, self._sides[seat].action_space)
            legal = xp.ones(own.stop - own.start, bool) if mask is None else mask[0] != 0
            found["action_mask"] = xp.pad(legal, (own.start, int(actions.n) - own.stop))
        return found

    def own_action(self, seat: int, action: Array) -> Array:
        """One of the shared policy's actions, as this seat takes it."""
        if not self._columns:
            return action
        own, space = self._columns[self._roles[seat]], self._sides[seat].action_space
        if isinstance(space, Discrete):
            return action.clip(own.start, own.stop - 1) - own.start + int(space.start)
        return action[own].reshape(space.shape)

    def own_policy(self, seat: int, policy: Policy) -> Policy:
        """How the shared policy plays in this seat, in the seat's own spaces."""
        space = self.shared.observation_space
        (obs_space, action_space), role = self._sides[seat], self._roles[seat]
        fields: Any = vars(policy.encoder) | {
            "frozen": spaces.Frozen(spaces.with_history(obs_space, policy.history))
        }
        encoder = RoleEncoder(**fields, shared=spaces.Frozen(space), role=role)
        if not self._columns:
            return policy.replace(encoder=encoder)
        own, width = self._columns[role], self._columns[-1].stop
        # A head may read several blocks of outputs, such as means and then spreads.
        chosen = np.arange(policy.head.inputs).reshape(-1, width)[:, own].ravel()
        torso = MLP.around(policy.torso, policy.head.inputs)
        torso = torso.times(np.eye(policy.head.inputs, dtype=np.float32)[:, chosen])
        head = jax.tree.map(lambda leaf: leaf[own], policy.head)
        return policy.replace(encoder=encoder, torso=torso, head=head).with_action_space(
            action_space
        )


def own_policy(sides: Sequence[Side], seat: int, policy: Policy) -> Policy:
    """If it is one policy for these seats' different spaces, its part for one. Else itself."""
    space = policy.observation_space
    if not (isinstance(space, Dict) and "role_1" in space.spaces) or policy.planner is not policy:
        return policy
    roles = Roles(sides)
    is_shared = all(map(spaces.holds, (space, policy.action_space), roles.shared))
    return roles.own_policy(seat, policy) if is_shared and roles.differ else policy


class RoleEncoder(Encoder):
    """Reads one role's own observations as the `shared` ones in which its network was trained."""

    shared: spaces.Frozen = eqx.field(static=True, kw_only=True)
    role: int = eqx.field(static=True, kw_only=True)

    def _parts(self, frame: Tree = None) -> Any:
        if frame is not None:
            frame = _padded(self.shared.space, self.role, frame, trees.leaves(frame)[0].shape[:1])
        fields: Any = {
            field.name: getattr(self, field.name) for field in dataclasses.fields(Encoder)
        }
        return Encoder(**fields | {"frozen": self.shared})._parts(frame)


def _padded(shared: Any, role: int, own: Tree, batch: tuple[int, ...]) -> dict[str, Tree]:
    xp, blank = namespace(*trees.leaves(own)), _blank(shared) | {"role": np.int32(role)}
    found = trees.tree_map(lambda leaf: xp.broadcast_to(leaf, (*batch, *leaf.shape)), blank)
    return {**found, f"role_{role}": own}


def _blank(space: Any) -> Tree:
    """A value of the space, as near to zero as it allows."""
    if isinstance(space, Dict):
        return {key: _blank(space[key]) for key in space}
    if isinstance(space, Tuple):
        return tuple(map(_blank, space))
    zero = values.zeros(space, 1)[0]
    least = np.clip(zero, space.low, space.high) if isinstance(space, Box) else zero
    return np.asarray(least + getattr(space, "start", 0), zero.dtype)


def _side_by_side(actions: Sequence[Any]) -> tuple[Space, list[slice]]:
    """The shared actions, and each role's among them, unless all have the same."""
    if all(isinstance(each, Discrete) for each in actions):
        sizes = [int(each.n) for each in actions]
        shared: Space = Discrete(sum(sizes))
    elif all(isinstance(each, Box) for each in actions):
        sizes = [each.low.size for each in actions]
        low, high = np.hstack([(each.low.ravel(), each.high.ravel()) for each in actions])
        shared = Box(low.astype(np.float32), high.astype(np.float32))
    elif len(set(map(spaces.Frozen, actions))) == 1:
        return actions[0], []
    else:
        raise EnvError(
            f"One policy can't act in {' and in '.join(map(spaces.describe, actions))}. Make all "
            "seats' actions Discrete or all a Box, or give each seat a partner of its own."
        )
    edges = itertools.accumulate(sizes, initial=0)
    return shared, list(itertools.starmap(slice, itertools.pairwise(edges)))
