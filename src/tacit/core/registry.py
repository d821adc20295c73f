"""Names, and the import paths behind them, so that a lower layer can open what a higher defines.

Another package adds to a table when it is imported, or has entry points in the group
`tacit.algorithms`, `tacit.stored` or `tacit.sections`.
"""

import importlib.metadata
import pkgutil
from typing import Any

from tacit.core.errors import SettingError, suggest


class Table(dict[str, str]):
    def __init__(self, group: str, noun: str, paths: dict[str, str]) -> None:
        super().__init__(paths)
        self._group, self._noun = group, noun

    def find(self, name: str) -> Any:
        if name not in self:
            self._add_entry_points()
        if name not in self:
            raise SettingError(f"There is no {self._noun} {name!r}. {suggest(name.lower(), self)}")
        return pkgutil.resolve_name(self[name])

    def name_of(self, cls: type) -> str:
        """Its name in the table, or else the class's own."""
        path = f"{cls.__module__}:{cls.__qualname__}"
        if path not in self.values():
            self._add_entry_points()
        return next((name for name in self if self[name] == path), cls.__name__)

    def _add_entry_points(self) -> None:
        points = importlib.metadata.entry_points(group=f"tacit.{self._group}")
        self.update({point.name: point.value for point in points} | self)


ALGORITHMS = Table(
    "algorithms",
    "algorithm",
    {
        "bc": "tacit.imitation.bc:BC",
        "flow-bc": "tacit.imitation.flow_bc:FlowBC",
        "dagger": "tacit.imitation.dagger:DAgger",
        "gail": "tacit.imitation.gail:GAIL",
        "airl": "tacit.imitation.airl:AIRL",
        "dac": "tacit.imitation.dac:DAC",
        "sqil": "tacit.imitation.sqil:SQIL",
        "density": "tacit.imitation.density:Density",
        "preferences": "tacit.preferences.method:Preferences",
        "improve": "tacit.offline.improve:Improve",
        "bail": "tacit.offline.bail:BAIL",
        "bail-progressive": "tacit.offline.bail:ProgressiveBAIL",
        "top-share": "tacit.offline.selection:TopShare",
        "iql": "tacit.offline.iql:IQL",
        "td3bc": "tacit.offline.td3bc:TD3BC",
        "rebrac": "tacit.offline.td3bc:ReBRAC",
        "maxent-irl": "tacit.inverse.matching:MaxEntIRL",
        "mce-irl": "tacit.inverse.matching:MCEIRL",
        "population-irl": "tacit.inverse.across_tasks:PopulationIRL",
        "pooled-irl": "tacit.inverse.across_tasks:PooledIRL",
        "meta-airl": "tacit.inverse.meta_airl:MetaAIRL",
        "shared-irl": "tacit.inverse.shared_irl:SharedIRL",
        "pooled-airl": "tacit.inverse.pooled_airl:PooledAIRL",
        "modular-ppo": "tacit.partners.modular:ModularPPO",
        "maml": "tacit.partners.maml:MAML",
        "self-play": "tacit.partners.self_play:SelfPlay",
        "goal-dqn": "tacit.tradeoffs.goal_dqn:GoalDQN",
        "goal-sac": "tacit.tradeoffs.goal_sac:GoalSAC",
        "nsga2": "tacit.tradeoffs.nsga2:NSGA2",
        "dqn": "tacit.rl.dqn:DQN",
        "ppo": "tacit.rl.ppo:PPO",
        "sac": "tacit.rl.sac:SAC",
        "value-iteration": "tacit.rl.value_iteration:ValueIteration",
    },
)

SECTIONS = Table(
    "sections",
    "report section",
    {
        "learning": "tacit.imitation.diagnosis:LearningSection",
        "people": "tacit.imitation.diagnosis:PeopleSection",
        "preferences": "tacit.preferences.report:PreferencesSection",
        "front": "tacit.tradeoffs.measuring:FrontSection",
        "tabular": "tacit.inverse.heat_maps:TabularSection",
        "weights": "tacit.inverse.weights_report:WeightsSection",
        "blend": "tacit.inverse.shared_irl:BlendSection",
        "log": "tacit.offline.report:LogSection",
        "improvement": "tacit.offline.verdict:ImprovementSection",
        "partners": "tacit.partners.cross_play:PartnersSection",
    },
)

READERS = Table(
    "readers", "reader", {"overcooked": "tacit.envs.builtin.overcooked.recordings:read"}
)
"""Of files that only an environment's own rules can turn into episodes."""

VIEWS = Table(
    "views",
    "view",
    {
        "Episodes": "tacit.report.notebook:of_episodes",
        "Score": "tacit.report.notebook:of_score",
        "Run": "tacit.report.notebook:of_run",
        "Front": "tacit.tradeoffs.measuring:view_of",
    },
)
"""What notebooks show of these."""

STORED = Table(
    "stored",
    "stored class",
    {
        "policy": "tacit.nn.policy:Policy",
        "chunked-policy": "tacit.nn.chunks:ChunkedPolicy",
        "params": "tacit.nn.policy:Params",
        "reward": "tacit.nn.reward:Reward",
        "normaliser": "tacit.nn.encoder:Normaliser",
        "encoder": "tacit.nn.encoder:Encoder",
        "whole-number-encoder": "tacit.nn.encoder:WholeNumberEncoder",
        "column-encoder": "tacit.nn.encoder:ColumnEncoder",
        "role-encoder": "tacit.nn.roles:RoleEncoder",
        "kernel-density": "tacit.imitation.density:KernelDensity",
        "convolutions": "tacit.nn.images:Convolutions",
        "keypoints": "tacit.nn.keypoints:Keypoints",
        "mlp": "tacit.nn.torsos:MLP",
        "ensemble": "tacit.nn.torsos:Ensemble",
        "user-network": "tacit.nn.user_networks:UserNetwork",
        "categorical": "tacit.nn.heads:CategoricalHead",
        "gaussian": "tacit.nn.heads:GaussianHead",
        "squashed-gaussian": "tacit.nn.heads:SquashedGaussianHead",
        "flow": "tacit.nn.flow:FlowHead",
        "velocity": "tacit.nn.flow:Velocity",
        "action-values": "tacit.rl.q_learning:ActionValues",
        "modular": "tacit.partners.modular:Modular",
        "pool": "tacit.partners.self_play:Pool",
        "guided-reward": "tacit.inverse.shared_irl:GuidedReward",
        "graph": "tacit.envs.tabular.graph:Graph",
        "route-choice": "tacit.inverse.routes:RouteChoice",
        "objective": "tacit.core.objectives:Objective",
        "guarded": "tacit.tradeoffs.goals:Guarded",
        "conditioned": "tacit.tradeoffs.goals:Conditioned",
        "goal-agent": "tacit.tradeoffs.goals:GoalAgent",
        "goal-actor": "tacit.tradeoffs.goal_sac:GoalActor",
        "point": "tacit.tradeoffs.front:Point",
        "front": "tacit.tradeoffs.front:Front",
    },
)
"""The only classes that are ever built from a file. These names are part of the file format."""


def find(name: str) -> Any:
    """An algorithm's class."""
    return ALGORITHMS.find(name)


def by_class() -> dict[str, str]:
    """The name of each algorithm, by that of its class."""
    return {path.partition(":")[2]: name for name, path in ALGORITHMS.items()}
