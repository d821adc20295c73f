"""Which ids have a compiled environment. Importing this loads none of them."""

import gymnasium

TWINS = {
    "Acrobot-v1": "tacit.envs.classic.acrobot:Acrobot",
    "CartPole-v0": "tacit.envs.classic.cartpole:CartPole",
    "CartPole-v1": "tacit.envs.classic.cartpole:CartPole",
    "MountainCar-v0": "tacit.envs.classic.mountain_car:MountainCar",
    "MountainCarContinuous-v0": "tacit.envs.classic.mountain_car:MountainCarContinuous",
    "Pendulum-v1": "tacit.envs.classic.pendulum:Pendulum",
}
"""Gymnasium's own environments that have a compiled twin."""

OWN = {
    "tacit/FixedCartPole-v0": ("tacit.envs.classic.cartpole:FixedCartPole", 500),
}
"""Tacit's compiled environments, each with its time limit."""


def register_environments() -> None:
    for env_id, (environment, time_limit) in OWN.items():
        if env_id not in gymnasium.registry:
            gymnasium.register(
                env_id,
                "tacit.envs.wrappers:from_registry",
                max_episode_steps=time_limit,
                kwargs={"environment": environment},
            )
