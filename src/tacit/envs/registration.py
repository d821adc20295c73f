"""Which ids have a compiled environment. Importing this loads none of them."""

import gymnasium

TWINS = {
    "Acrobot-v1": "tacit.envs.builtin.classic:Acrobot",
    "CartPole-v0": "tacit.envs.builtin.classic:CartPole",
    "CartPole-v1": "tacit.envs.builtin.classic:CartPole",
    "MountainCar-v0": "tacit.envs.builtin.classic:MountainCar",
    "MountainCarContinuous-v0": "tacit.envs.builtin.classic:MountainCarContinuous",
    "Pendulum-v1": "tacit.envs.builtin.classic:Pendulum",
}
"""Gymnasium's own environments that have a compiled twin."""

OWN: dict[str, tuple[str, int | None]] = {
    "tacit/Billiards-v0": ("tacit.envs.builtin.billiards:billiards", 200),
    "tacit/Epidemic-v0": ("tacit.envs.builtin.epidemic:epidemic", None),
    "tacit/FixedCartPole-v0": ("tacit.envs.builtin.classic:FixedCartPole", 500),
    "tacit/Jungle-v0": ("tacit.envs.builtin.jungle:jungle", 100),
    "tacit/MountainCarGoals-v0": ("tacit.envs.builtin.mountain_car_goals:mountain_car_goals", 999),
    "tacit/Arms-v0": ("tacit.envs.builtin.arms:Arms", None),
    "tacit/SmallArms-v0": ("tacit.envs.builtin.arms:SmallArms", None),
    "tacit/Blocks-v0": ("tacit.envs.builtin.blocks:Blocks", None),
    "tacit/Hanabi-v0": ("tacit.envs.builtin.hanabi:Hanabi", None),
    "tacit/Overcooked-v0": ("tacit.envs.builtin.overcooked:Overcooked", 800),
}
"""Tacit's compiled environments, each with its time limit unless it ends by itself."""

HOSTED = {
    "tacit/ReacherGoal-v0": ("tacit.envs.builtin.reacher_goal:ReacherGoal", 50),
    "tacit/ReacherWall-v0": ("tacit.envs.builtin.reacher_wall:ReacherWall", 50),
}
"""Tacit's environments that are plain Gymnasium ones, each with its time limit."""

_VECTOR_REWARDS = {"tacit/Epidemic-v0"}
"""Gymnasium's checker takes a vector reward for a mistake."""

ENTRY_POINT = "tacit.envs.wrappers:from_registry"


def register_environments() -> None:
    for env_id, (environment, time_limit) in OWN.items():
        if env_id not in gymnasium.registry:
            gymnasium.register(
                env_id,
                ENTRY_POINT,
                max_episode_steps=time_limit,
                kwargs={"environment": environment},
                disable_env_checker=env_id in _VECTOR_REWARDS,
            )
    for env_id, (environment, time_limit) in HOSTED.items():
        if env_id not in gymnasium.registry:
            gymnasium.register(env_id, environment, max_episode_steps=time_limit)
