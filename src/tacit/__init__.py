"""Reinforcement learning when nobody can write down the reward.

Names load on first use, so that `import tacit` is quick and doesn't import JAX.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from tacit.compat.spellings import MovedModules
from tacit.core import registry
from tacit.core.errors import TacitError, TacitWarning
from tacit.core.version import __version__
from tacit.envs.registration import register_environments

if TYPE_CHECKING:
    from tacit.core.objectives import Objective
    from tacit.data.episodes import Episodes
    from tacit.data.formats import load
    from tacit.data.formats.policies import load_policy, load_reward
    from tacit.envs.environment import Environment, Gauge
    from tacit.envs.games.game import Game
    from tacit.envs.games.seating import as_pettingzoo
    from tacit.envs.tabular.task import TabularTask
    from tacit.envs.wrappers import LearntReward
    from tacit.imitation.airl import AIRL
    from tacit.imitation.bc import BC
    from tacit.imitation.dac import DAC
    from tacit.imitation.dagger import DAgger
    from tacit.imitation.dagger_rounds import DAggerRounds
    from tacit.imitation.discriminator import Discriminator
    from tacit.imitation.gail import GAIL
    from tacit.inverse.across_tasks import PooledIRL, PopulationIRL
    from tacit.inverse.matching import MCEIRL, MaxEntIRL
    from tacit.inverse.meta_airl import MetaAIRL
    from tacit.nn.policy import Controller, Policy
    from tacit.nn.reward import Reward
    from tacit.offline.bail import BAIL
    from tacit.offline.estimation import Estimate, estimate
    from tacit.offline.filtering import TopShare
    from tacit.offline.fqe import FQE
    from tacit.offline.iql import IQL
    from tacit.offline.progressive import ProgressiveBAIL
    from tacit.offline.td3bc import TD3BC
    from tacit.partners.cross_play import cross_play, distance_to_optimal
    from tacit.partners.maml import MAML
    from tacit.partners.modular import join
    from tacit.partners.modular_ppo import ModularPPO
    from tacit.partners.self_play import SelfPlay
    from tacit.rl.algorithm import Algorithm
    from tacit.rl.dqn import DQN
    from tacit.rl.exact import Solution, expected_return, plan
    from tacit.rl.ppo import PPO
    from tacit.rl.sac import SAC
    from tacit.rl.value_iteration import ValueIteration
    from tacit.runs.deployment import AsSB3, export
    from tacit.runs.evaluation import Score, collect, evaluate
    from tacit.runs.run import Run
    from tacit.runs.training import train, train_seeds
    from tacit.studies.running import run_study
    from tacit.tradeoffs.front import Front, load_front
    from tacit.tradeoffs.goal_dqn import GoalDQN
    from tacit.tradeoffs.nsga2 import NSGA2

__all__ = [
    "AIRL",
    "BAIL",
    "BC",
    "DAC",
    "DQN",
    "FQE",
    "GAIL",
    "IQL",
    "MAML",
    "MCEIRL",
    "NSGA2",
    "PPO",
    "SAC",
    "TD3BC",
    "Algorithm",
    "AsSB3",
    "Controller",
    "DAgger",
    "DAggerRounds",
    "Discriminator",
    "Environment",
    "Episodes",
    "Estimate",
    "Front",
    "Game",
    "Gauge",
    "GoalDQN",
    "LearntReward",
    "MaxEntIRL",
    "MetaAIRL",
    "ModularPPO",
    "Objective",
    "Policy",
    "PooledIRL",
    "PopulationIRL",
    "ProgressiveBAIL",
    "Reward",
    "Run",
    "Score",
    "SelfPlay",
    "Solution",
    "TabularTask",
    "TacitError",
    "TacitWarning",
    "TopShare",
    "ValueIteration",
    "__version__",
    "as_pettingzoo",
    "collect",
    "cross_play",
    "distance_to_optimal",
    "estimate",
    "evaluate",
    "expected_return",
    "export",
    "join",
    "load",
    "load_front",
    "load_policy",
    "load_reward",
    "plan",
    "run_study",
    "train",
    "train_seeds",
]

_HOMES = {
    "Algorithm": "rl.algorithm",
    "AsSB3": "runs.deployment",
    "Controller": "nn.policy",
    "DAggerRounds": "imitation.dagger_rounds",
    "Discriminator": "imitation.discriminator",
    "Environment": "envs.environment",
    "Episodes": "data.episodes",
    "Estimate": "offline.estimation",
    "FQE": "offline.fqe",
    "Front": "tradeoffs.front",
    "Game": "envs.games.game",
    "Gauge": "envs.environment",
    "LearntReward": "envs.wrappers",
    "Objective": "core.objectives",
    "Policy": "nn.policy",
    "Reward": "nn.reward",
    "Run": "runs.run",
    "Score": "runs.evaluation",
    "Solution": "rl.exact",
    "TabularTask": "envs.tabular.task",
    "as_pettingzoo": "envs.games.seating",
    "collect": "runs.evaluation",
    "cross_play": "partners.cross_play",
    "distance_to_optimal": "partners.cross_play",
    "estimate": "offline.estimation",
    "evaluate": "runs.evaluation",
    "expected_return": "rl.exact",
    "export": "runs.deployment",
    "join": "partners.modular",
    "load": "data.formats",
    "load_front": "tradeoffs.front",
    "load_policy": "data.formats.policies",
    "load_reward": "data.formats.policies",
    "plan": "rl.exact",
    "run_study": "studies.running",
    "train": "runs.training",
    "train_seeds": "runs.training",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"tacit.{_HOMES[name]}"), name)
    if name in registry.by_class():
        return registry.find(registry.by_class()[name])
    raise AttributeError(f"module 'tacit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


sys.meta_path.append(MovedModules())
register_environments()
