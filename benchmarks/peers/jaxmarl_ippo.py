"""Independent PPO in JaxMARL's `cramped_room`, for `benchmarks/overcooked.py`.

    python jaxmarl_ippo.py SCORE SEED

JaxMARL's package has the game but not its baselines. So this is IPPO as its `ippo_ff_overcooked`
has it: the same networks, loss, shaping and settings, all compiled. It stops once the latest games
have the score, and prints its CPU time.
"""

import json
import sys
import time
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import jaxmarl
import optax
from jaxmarl.environments.overcooked import overcooked_layouts

ENVS, HORIZON, EPOCHS, MINIBATCHES, STEPS, SHAPED_STEPS = 16, 128, 4, 4, 5_000_000, 2_500_000
GAMMA, LAMBDA, CLIP, ENTROPY, RATE = 0.99, 0.95, 0.2, 0.01, 2.5e-4
ROUNDS = STEPS // (ENVS * HORIZON)

GAME = jaxmarl.make("overcooked", layout=overcooked_layouts["cramped_room"])
ADAM = optax.chain(
    optax.clip_by_global_norm(0.5),
    optax.adam(optax.linear_schedule(RATE, 0, ROUNDS * EPOCHS * MINIBATCHES), eps=1e-5),
)


class Networks(nn.Module):
    @nn.compact
    def __call__(self, obs: Any) -> tuple[Any, Any]:
        def tower(outputs: int, gain: float) -> Any:
            rows = obs
            for _ in range(2):
                rows = nn.tanh(nn.Dense(64, kernel_init=nn.initializers.orthogonal(2**0.5))(rows))
            return nn.Dense(outputs, kernel_init=nn.initializers.orthogonal(gain))(rows)

        return nn.log_softmax(tower(6, 0.01)), tower(1, 1.0)[:, 0]


def rows_of(each: dict[str, Any]) -> Any:
    """Both cooks' values in all games, as one batch."""
    return jnp.concatenate([each[agent].reshape(ENVS, -1) for agent in GAME.agents])


def loss(weights: Any, steps: Any) -> Any:
    obs, action, old_log_prob, old_value, advantage = steps
    log_probs, value = Networks().apply(weights, obs)
    ratio = jnp.exp(log_probs[jnp.arange(len(action)), action] - old_log_prob)
    target, scaled = (
        old_value + advantage,
        (advantage - advantage.mean()) / (advantage.std() + 1e-8),
    )
    held = old_value + (value - old_value).clip(-CLIP, CLIP)
    critic = jnp.maximum((value - target) ** 2, (held - target) ** 2).mean() / 2
    actor = jnp.minimum(ratio * scaled, ratio.clip(1 - CLIP, 1 + CLIP) * scaled).mean()
    return 0.5 * critic - actor + ENTROPY * (jnp.exp(log_probs) * log_probs).sum(axis=1).mean()


@jax.jit
def one_round(weights: Any, moments: Any, games: Any, shaping: float, key: Any) -> Any:
    def act(games: Any, key: Any) -> Any:
        (obs, state, running, scores), (choice, chance) = games, jax.random.split(key)
        log_probs, value = Networks().apply(weights, rows := rows_of(obs))
        action = jax.random.categorical(choice, log_probs)
        joint = dict(zip(GAME.agents, action.reshape(2, ENVS), strict=True))
        obs, state, reward, done, info = jax.vmap(GAME.step)(
            jax.random.split(chance, ENVS), state, joint
        )
        running, over = running + reward["agent_0"], done["__all__"]
        earned = rows_of(reward) + shaping * rows_of(info["shaped_reward"])
        step = rows, action, log_probs[jnp.arange(2 * ENVS), action], value
        games = obs, state, running * ~over, jnp.where(over, running, scores)
        return games, (step, earned[:, 0], jnp.tile(~over, 2))

    def back_up(later: Any, step: Any) -> Any:
        (advantage, next_value), (value, reward, goes_on) = later, step
        advantage = reward - value + GAMMA * goes_on * (next_value + LAMBDA * advantage)
        return (advantage, value), advantage

    def descend(carry: Any, rows: Any) -> Any:
        gradient = jax.grad(loss)(carry[0], jax.tree.map(lambda part: part[rows], batch))
        updates, moments = ADAM.update(gradient, carry[1])
        return (optax.apply_updates(carry[0], updates), moments), None

    acting, shuffling = jax.random.split(key)
    games, (steps, *outcomes) = jax.lax.scan(act, games, jax.random.split(acting, HORIZON))
    last = jnp.zeros(2 * ENVS), Networks().apply(weights, rows_of(games[0]))[1]
    advantages = jax.lax.scan(back_up, last, (steps[3], *outcomes), reverse=True)[1]
    batch = jax.tree.map(lambda part: part.reshape(-1, *part.shape[2:]), (*steps, advantages))
    orders = jnp.tile(jnp.arange(2 * ENVS * HORIZON), (EPOCHS, 1))
    orders = jax.random.permutation(shuffling, orders, axis=1, independent=True)
    found = jax.lax.scan(descend, (weights, moments), orders.reshape(EPOCHS * MINIBATCHES, -1))[0]
    return *found, games


def main(score: float, seed: int) -> None:
    deal, start, rounds = jax.random.split(jax.random.PRNGKey(seed), 3)
    games = *jax.vmap(GAME.reset)(jax.random.split(deal, ENVS)), jnp.zeros(ENVS), jnp.zeros(ENVS)
    moments = ADAM.init(weights := Networks().init(start, rows_of(games[0])))
    for number in range(ROUNDS):
        shaping, key = (
            max(0.0, 1 - number * ENVS * HORIZON / SHAPED_STEPS),
            jax.random.fold_in(rounds, number),
        )
        weights, moments, games = one_round(weights, moments, games, shaping, key)
        if (reached := float(games[3].mean())) >= score:
            break
    ticks = (number + 1) * ENVS * HORIZON
    print(json.dumps({"score": reached, "ticks": ticks, "seconds": time.process_time()}))


if __name__ == "__main__":
    main(*map(json.loads, sys.argv[1:]))
