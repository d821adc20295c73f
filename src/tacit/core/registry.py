"""Every algorithm, by the name that commands and studies use. Listing one here is all it needs."""

import pkgutil
from typing import TYPE_CHECKING, Any

from tacit.core.errors import SettingError, suggest

if TYPE_CHECKING:
    from tacit.rl.algorithm import Algorithm

ALGORITHMS = {
    "bc": "tacit.imitation.bc:BC",
    "dagger": "tacit.imitation.dagger:DAgger",
    "gail": "tacit.imitation.gail:GAIL",
    "airl": "tacit.imitation.airl:AIRL",
    "dac": "tacit.imitation.dac:DAC",
    "bail": "tacit.offline.bail:BAIL",
    "bail-progressive": "tacit.offline.progressive:ProgressiveBAIL",
    "top-share": "tacit.offline.top_share:TopShare",
    "iql": "tacit.offline.iql:IQL",
    "td3bc": "tacit.offline.td3bc:TD3BC",
    "maxent-irl": "tacit.inverse.maxent:MaxEntIRL",
    "mce-irl": "tacit.inverse.mce:MCEIRL",
    "population-irl": "tacit.inverse.population_irl:PopulationIRL",
    "pooled-irl": "tacit.inverse.pooled:PooledIRL",
    "meta-airl": "tacit.inverse.meta_airl:MetaAIRL",
    "modular-ppo": "tacit.partners.modular_ppo:ModularPPO",
    "maml": "tacit.partners.maml:MAML",
    "self-play": "tacit.partners.self_play:SelfPlay",
    "goal-dqn": "tacit.tradeoffs.goal_dqn:GoalDQN",
    "nsga2": "tacit.tradeoffs.nsga2:NSGA2",
    "dqn": "tacit.rl.dqn:DQN",
    "ppo": "tacit.rl.ppo:PPO",
    "sac": "tacit.rl.sac:SAC",
    "value-iteration": "tacit.rl.value_iteration:ValueIteration",
}


def by_class() -> dict[str, str]:
    """The name of each algorithm, by that of its class."""
    return {path.partition(":")[2]: name for name, path in ALGORITHMS.items()}


def find(name: str) -> "type[Algorithm[Any]]":
    if name not in ALGORITHMS:
        raise SettingError(f"There is no algorithm {name!r}. {suggest(name.lower(), ALGORITHMS)}")
    cls: type[Algorithm[Any]] = pkgutil.resolve_name(ALGORITHMS[name])
    return cls


def name_of(algorithm: "Algorithm[Any]") -> str:
    return by_class().get(type(algorithm).__name__, type(algorithm).__name__)
