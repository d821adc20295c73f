"""Reinforcement learning when nobody can write down the reward.

Names load on first use, so that `import tacit` is quick and doesn't import JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

from tacit.core.errors import TacitError, TacitWarning
from tacit.core.version import __version__
from tacit.envs.registration import register_environments

if TYPE_CHECKING:
    from tacit.core.policy import Policy
    from tacit.core.reward import Reward
    from tacit.data.episodes import Episodes
    from tacit.data.formats import load
    from tacit.data.formats.policies import load_policy, load_reward
    from tacit.envs.environment import Environment
    from tacit.envs.tabular.task import TabularTask
    from tacit.envs.wrappers import LearntReward
    from tacit.imitation.airl import AIRL
    from tacit.imitation.bc import BC
    from tacit.imitation.dagger import DAgger
    from tacit.imitation.gail import GAIL
    from tacit.inverse.maxent import MaxEntIRL
    from tacit.inverse.mce import MCEIRL
    from tacit.inverse.meta_airl import MetaAIRL
    from tacit.inverse.pooled import PooledIRL
    from tacit.inverse.population import PopulationIRL
    from tacit.offline.bail import BAIL
    from tacit.offline.fqe import FQE
    from tacit.offline.iql import IQL
    from tacit.offline.progressive import ProgressiveBAIL
    from tacit.offline.td3bc import TD3BC
    from tacit.offline.top_share import TopShare
    from tacit.rl.exact import Solution, expected_return, plan
    from tacit.rl.ppo import PPO
    from tacit.rl.value_iteration import ValueIteration
    from tacit.runs.dagger import DAggerRounds
    from tacit.runs.discriminator import Discriminator
    from tacit.runs.driver import Run
    from tacit.runs.estimation import Estimate, estimate
    from tacit.runs.evaluation import Score, collect, evaluate
    from tacit.runs.training import train
    from tacit.studies.running import run_study

__all__ = [
    "AIRL",
    "BAIL",
    "BC",
    "FQE",
    "GAIL",
    "IQL",
    "MCEIRL",
    "PPO",
    "TD3BC",
    "DAgger",
    "DAggerRounds",
    "Discriminator",
    "Environment",
    "Episodes",
    "Estimate",
    "LearntReward",
    "MaxEntIRL",
    "MetaAIRL",
    "Policy",
    "PooledIRL",
    "PopulationIRL",
    "ProgressiveBAIL",
    "Reward",
    "Run",
    "Score",
    "Solution",
    "TabularTask",
    "TacitError",
    "TacitWarning",
    "TopShare",
    "ValueIteration",
    "__version__",
    "collect",
    "estimate",
    "evaluate",
    "expected_return",
    "load",
    "load_policy",
    "load_reward",
    "plan",
    "run_study",
    "train",
]

_HOMES = {
    "DAggerRounds": "runs.dagger",
    "Discriminator": "runs.discriminator",
    "Environment": "envs.environment",
    "Episodes": "data.episodes",
    "Estimate": "runs.estimation",
    "FQE": "offline.fqe",
    "LearntReward": "envs.wrappers",
    "Policy": "core.policy",
    "Reward": "core.reward",
    "Run": "runs.driver",
    "Score": "runs.evaluation",
    "Solution": "rl.exact",
    "TabularTask": "envs.tabular.task",
    "collect": "runs.evaluation",
    "estimate": "runs.estimation",
    "evaluate": "runs.evaluation",
    "expected_return": "rl.exact",
    "load": "data.formats",
    "load_policy": "data.formats.policies",
    "load_reward": "data.formats.policies",
    "plan": "rl.exact",
    "run_study": "studies.running",
    "train": "runs.training",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"tacit.{_HOMES[name]}"), name)
    registry = importlib.import_module("tacit.runs.registry")
    if name in registry.BY_CLASS:
        return registry.find(registry.BY_CLASS[name])
    raise AttributeError(f"module 'tacit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


register_environments()
