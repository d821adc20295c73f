"""Rejax's side of `benchmarks/compiled.py`. It runs in the peer's venv."""

import json
import sys
import time

import jax
from rejax import PPO


def main(envs: int, horizon: int, epochs: int, minibatch: int, steps: int) -> None:
    ppo = PPO.create(
        env="CartPole-v1",
        num_envs=envs,
        num_steps=horizon,
        num_epochs=epochs,
        num_minibatches=envs * horizon // minibatch,
        total_timesteps=steps,
        eval_freq=steps,
        normalize_observations=True,
        agent_kwargs={"activation": "tanh", "hidden_layer_sizes": (64, 64)},
    )
    train, rates = jax.jit(ppo.replace(eval_callback=lambda *_: ()).train), {}
    for name in ("cold", "warm"):
        start = time.process_time()
        jax.block_until_ready(train(jax.random.PRNGKey(0)))
        rates[name] = steps / (time.process_time() - start)
    print(json.dumps(rates))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
