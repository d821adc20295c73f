"""Reinforcement learning when nobody can write down the reward.

Names load on first use, so that `import tacit` is quick and doesn't import JAX.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from tacit.compat.spellings import MovedModules
from tacit.core import processes as _processes  # noqa: F401 (It watches for forks.)
from tacit.core import registry
from tacit.core.errors import TacitError as TacitError
from tacit.core.errors import TacitWarning as TacitWarning
from tacit.core.version import __version__ as __version__
from tacit.envs.registration import register_environments

if TYPE_CHECKING:
    from tacit.core.objectives import Objective as Objective
    from tacit.data.episodes import Episodes as Episodes
    from tacit.data.formats import load as load
    from tacit.data.formats.policies import load_policy as load_policy
    from tacit.data.formats.policies import load_reward as load_reward
    from tacit.envs.environment import Environment as Environment
    from tacit.envs.environment import Gauge as Gauge
    from tacit.envs.games.factories import as_pettingzoo as as_pettingzoo
    from tacit.envs.games.game import Game as Game
    from tacit.envs.tabular.graph import Graph as Graph
    from tacit.envs.tabular.task import TabularTask as TabularTask
    from tacit.envs.wrappers import LearntReward as LearntReward
    from tacit.imitation.airl import AIRL as AIRL
    from tacit.imitation.bc import BC as BC
    from tacit.imitation.dac import DAC as DAC
    from tacit.imitation.dagger import DAgger as DAgger
    from tacit.imitation.dagger import DAggerRounds as DAggerRounds
    from tacit.imitation.density import Density as Density
    from tacit.imitation.discriminator import Discriminator as Discriminator
    from tacit.imitation.flow_bc import FlowBC as FlowBC
    from tacit.imitation.gail import GAIL as GAIL
    from tacit.imitation.sqil import SQIL as SQIL
    from tacit.inverse.across_tasks import PooledIRL as PooledIRL
    from tacit.inverse.across_tasks import PopulationIRL as PopulationIRL
    from tacit.inverse.matching import MCEIRL as MCEIRL
    from tacit.inverse.matching import MaxEntIRL as MaxEntIRL
    from tacit.inverse.meta_airl import MetaAIRL as MetaAIRL
    from tacit.inverse.pooled_airl import PooledAIRL as PooledAIRL
    from tacit.inverse.shared_irl import SharedIRL as SharedIRL
    from tacit.nn.policy import Controller as Controller
    from tacit.nn.policy import Policy as Policy
    from tacit.nn.reward import Reward as Reward
    from tacit.offline.bail import BAIL as BAIL
    from tacit.offline.bail import ProgressiveBAIL as ProgressiveBAIL
    from tacit.offline.estimation import Estimate as Estimate
    from tacit.offline.estimation import estimate as estimate
    from tacit.offline.fqe import FQE as FQE
    from tacit.offline.improve import Improve as Improve
    from tacit.offline.improve import improve as improve
    from tacit.offline.iql import IQL as IQL
    from tacit.offline.selection import TopShare as TopShare
    from tacit.offline.td3bc import TD3BC as TD3BC
    from tacit.offline.td3bc import ReBRAC as ReBRAC
    from tacit.partners.cross_play import cross_play as cross_play
    from tacit.partners.cross_play import distance_to_optimal as distance_to_optimal
    from tacit.partners.maml import MAML as MAML
    from tacit.partners.modular import ModularPPO as ModularPPO
    from tacit.partners.modular import join as join
    from tacit.partners.optimal import with_optimal_mask as with_optimal_mask
    from tacit.partners.self_play import SelfPlay as SelfPlay
    from tacit.preferences.method import Preferences as Preferences
    from tacit.rl.algorithm import Algorithm as Algorithm
    from tacit.rl.dqn import DQN as DQN
    from tacit.rl.exact import Solution as Solution
    from tacit.rl.exact import expected_return as expected_return
    from tacit.rl.exact import plan as plan
    from tacit.rl.ppo import PPO as PPO
    from tacit.rl.sac import SAC as SAC
    from tacit.rl.value_iteration import ValueIteration as ValueIteration
    from tacit.runs.deployment import AsSB3 as AsSB3
    from tacit.runs.deployment import export as export
    from tacit.runs.driver import Run as Run
    from tacit.runs.evaluation import collect as collect
    from tacit.runs.evaluation import evaluate as evaluate
    from tacit.runs.score import Score as Score
    from tacit.runs.training import train as train
    from tacit.runs.training import train_seeds as train_seeds
    from tacit.studies.running import run_study as run_study
    from tacit.tradeoffs.front import Front as Front
    from tacit.tradeoffs.front import load_front as load_front
    from tacit.tradeoffs.goal_dqn import GoalDQN as GoalDQN
    from tacit.tradeoffs.goal_sac import GoalSAC as GoalSAC
    from tacit.tradeoffs.nsga2 import NSGA2 as NSGA2

_HOMES = {
    "core.objectives": ["Objective"],
    "data.episodes": ["Episodes"],
    "data.formats": ["load"],
    "data.formats.policies": ["load_policy", "load_reward"],
    "envs.environment": ["Environment", "Gauge"],
    "envs.games.game": ["Game"],
    "envs.games.factories": ["as_pettingzoo"],
    "envs.tabular.graph": ["Graph"],
    "envs.tabular.task": ["TabularTask"],
    "envs.wrappers": ["LearntReward"],
    "imitation.dagger": ["DAggerRounds"],
    "imitation.discriminator": ["Discriminator"],
    "nn.policy": ["Controller", "Policy"],
    "nn.reward": ["Reward"],
    "offline.estimation": ["Estimate", "estimate"],
    "offline.fqe": ["FQE"],
    "offline.improve": ["improve"],
    "partners.cross_play": ["cross_play", "distance_to_optimal"],
    "partners.modular": ["join"],
    "partners.optimal": ["with_optimal_mask"],
    "rl.algorithm": ["Algorithm"],
    "rl.exact": ["Solution", "expected_return", "plan"],
    "runs.deployment": ["AsSB3", "export"],
    "runs.driver": ["Run"],
    "runs.evaluation": ["collect", "evaluate"],
    "runs.score": ["Score"],
    "runs.training": ["train", "train_seeds"],
    "studies.running": ["run_study"],
    "tradeoffs.front": ["Front", "load_front"],
}
"""The public names in each module. The registry knows where the algorithms are."""
_LAZY = {name: f"tacit.{home}" for home, names in _HOMES.items() for name in names}

if not TYPE_CHECKING:  # A type checker takes the imports above for the public names.
    __all__ = sorted([*_LAZY, *registry.by_class(), "TacitError", "TacitWarning", "__version__"])


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(importlib.import_module(_LAZY[name]), name)
    if name in registry.by_class():
        return registry.find(registry.by_class()[name])
    raise AttributeError(f"module 'tacit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(globals()["__all__"])


sys.meta_path.append(MovedModules())
register_environments()
