"""Simulators for workers, such as `tests.envs.simulators:Faulty-v0`. They import no JAX."""

import os
import signal
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box

FORMS = {
    "bool": bool,
    "numpy": np.bool_,
    "float": float,
    "array": lambda won: np.array([won], np.float32),
    "only when true": lambda won: won or None,
}


class Lottery(gymnasium.Env):
    """Episodes of 2 to 4 steps. In about half of them, one step succeeds and earns more."""

    observation_space = action_space = Box(-1, 1, (1,))

    def __init__(self, key="is_success", form="bool"):
        self.key, self.form = key, FORMS[form]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left, self.winner = self.np_random.integers([2, 0], [5, 6]).tolist()
        return self.np_random.uniform(-1, 1, 1), self._info(True)  # A reset is no step.

    def step(self, action):
        self.left -= 1
        won, obs = self.left == self.winner, self.np_random.uniform(-1, 1, 1)
        return obs, 2.0 if won else 0.5, not self.left, False, self._info(won)

    def _info(self, won):
        return {} if (said := self.form(won)) is None else {self.key: said}


class Faulty(gymnasium.Env):
    """Each copy has its `fault` at its 40th step, for as long as the file `broken` exists."""

    observation_space = Box(-np.inf, np.inf, (2,), np.float32)
    action_space = Box(-1, 1, (1,))

    def __init__(self, fault="", broken="", delay=0):
        self.fault, self.broken, self.delay, self.total = fault, broken, delay, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.normal()
        return self._obs(), {}

    def step(self, action):
        self.total += 1
        time.sleep(self.delay)
        if self.total == 40 and self.broken and Path(self.broken).exists():
            getattr(self, self.fault)()
        self.place += 0.3 * action[0] + 0.2 * self.np_random.normal()
        return self._obs(), -abs(self.place), abs(self.place) > 2, False, {}

    def raises(self):
        error = OSError("the licence server is gone")
        error.add_note("A note, such as JAX adds, must not hide the message.")
        raise error

    def exits(self):
        raise SystemExit(3)

    def hangs(self):
        time.sleep(1000)

    def dies(self):
        os.kill(os.getpid(), signal.SIGKILL)

    def _obs(self):
        return np.float32([self.place, 1])


class Telltale(Faulty):
    """Shows the number of its process."""

    def _obs(self):
        print("chatter")
        return np.float32([self.place, os.getpid()])


class Unregistered(Faulty):
    def __init__(self, pay):
        self.pay = pay

    def step(self, action):
        return self._obs(), self.pay, False, False, {}


gymnasium.register("Faulty-v0", Faulty, max_episode_steps=23)
gymnasium.register("Telltale-v0", Telltale, max_episode_steps=3)
