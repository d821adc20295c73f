"""`tacit.DAggerRounds`."""

from pathlib import Path
from typing import Any, Self

from tacit.core.errors import SettingError
from tacit.core.storage import PathLike
from tacit.data.episodes import Episodes
from tacit.envs import agents, factory
from tacit.envs.agents import PolicyLike
from tacit.envs.factory import EnvLike
from tacit.imitation.aggregation import Aggregation
from tacit.imitation.dagger import DAgger
from tacit.nn.policy import Policy
from tacit.runs.driver import Driver
from tacit.runs.run import Run
from tacit.runs.spec import RunSpec


class DAggerRounds:
    """DAgger, one round at a time, for an expert who answers slowly.

    Fill a round by `collect`, or by putting files of episodes into `folder`, and then `update`.
    Opening the same `out` again, even days later, goes on from the last update. It is an ordinary
    run folder, held by this object until `close` or the end of a `with` block.

    The arguments are those of `tacit.train`.
    """

    def __init__(
        self,
        algorithm: DAgger,
        env: EnvLike,
        out: PathLike,
        *,
        data: Episodes | PathLike | None = None,
        seed: int = 0,
        init: Policy | PathLike | None = None,
    ) -> None:
        if not isinstance(algorithm, DAgger):
            raise SettingError(f"Expected tacit.DAgger(), not {algorithm!r}.")
        self._env = factory.resolve(env)
        spec = RunSpec.open(algorithm, self._env, data, seed=seed, init=init)
        self._driver = Driver(spec, out, resume=True)
        assert isinstance(self._driver.trainer, Aggregation)
        self._rounds = self._driver.trainer

    @property
    def round(self) -> int:
        """The number of the round that is being filled, from 0."""
        return self._rounds.done

    @property
    def folder(self) -> Path:
        """Where this round's files go."""
        folder = self._rounds.round_folder(self.round)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @property
    def policy(self) -> Policy:
        return self._driver.policy

    def collect(self, expert: PolicyLike) -> Episodes:
        """Have the expert label a round's worth of steps, and save them in `folder`."""
        return self._rounds.collect(agents.as_agent(expert, self._env))

    def update(self) -> dict[str, Any]:
        """Clone all rounds so far, save the run, and open the next round. Returns the metrics."""
        (metrics,) = self._driver.advance(1)
        self._driver.checkpoint()
        return metrics

    def finish(self) -> Run:
        """Score the policy, and write the result and the report. More rounds may follow."""
        return self._driver.finish()

    def close(self) -> None:
        self._driver.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
