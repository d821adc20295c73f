"""The names that people give to the parts of a step."""

import re
import unicodedata
from typing import NamedTuple

_OBSERVATIONS = "observations observation obs ob o"
_STATES = "states state s"
_SPELLINGS = {
    "obs": f"{_OBSERVATIONS} {_STATES}",
    "action": "actions action acts act acs ac a",
    "reward": "rewards reward rews rew r next_reward",
    "terminated": "terminated terminations termination terminals terminal is_terminal term "
    "is_terminated next_terminated",
    "truncated": "truncated truncations truncation timeouts timeout time_out is_truncated trunc "
    "time_limit_truncated next_truncated",
    "done": "done dones d is_done is_last episode_end end_of_episode episode_terminals next_done",
    "start": "episode_starts episode_start start starts is_first first restart reset new_episode",
    "episode": "episode episodes episode_id episode_ids episode_index episode_idx episode_number "
    "episode_num ep ep_id eps_id trajectory trajectory_id traj traj_id",
    "step": "step t timestep time_step step_id step_index step_idx step_number episode_step "
    "frame_index iteration",
    "stream": "env env_id env_index env_idx worker worker_id",
    "lengths": "lengths episode_lengths ep_lens traj_lengths",
    "ends": "episode_ends",
}
_ROLES = {w.replace("_", ""): role for role, words in _SPELLINGS.items() for w in words.split()}

_VECTORS = ("obs", "action", "reward")
_STEM = re.compile(r"([a-z]+)_?(.*)")
_NEXT = re.compile(r"^(?:next|new)_?|_next(?=$|[_/\[])|_(?:prime|tp1)(?=$|[_/\[])|'")
_ASIDE = re.compile(
    r"(log_?)?(probs?|probability|logits?|p|pi)|dist_inputs|masks?|space|dim|shape|size|mean|std|"
    r"var|values?|noise|names?|labels?|to_go|rms"
)
"""What follows a stem in columns that are about a vector, and not of it: `action_log_prob`."""


class Meaning(NamedTuple):
    """What a name says. `next_state_x` has the role `next_obs`, stem `state` and part `x`."""

    role: str | None
    stem: str = ""
    part: str = ""

    @property
    def numbers(self) -> tuple[int, ...]:
        """The position that a part such as `3` or `[1][2]` gives. Empty for any other."""
        numbered = re.fullmatch(r"[\d_\[\]]+", self.part)
        return tuple(map(int, re.findall(r"\d+", self.part))) if numbered else ()


def plain(name: str) -> str:
    """A name in snake case, without a unit in brackets after it."""
    head, slash, path = unicodedata.normalize("NFKC", name).strip().partition("/")
    head = re.sub(r"\s+[(\[][^\d)\]][^)\]]*[)\]]$", "", head)
    head = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", head).lower()
    return re.sub(r"[\s_.:()-]+", "_", head).strip("_") + slash + path


def without_next(name: str) -> str | None:
    """The plain name of the column that this one is the next value of, if it says so."""
    bare, count = _NEXT.subn("", plain(name), count=1)
    return bare if count else None


def meaning(name: str) -> Meaning:
    found = _meaning(plain(name))
    if found.role in (None, "obs") and (bare := without_next(name)):
        following = _meaning(bare)
        if following.role == "obs":
            return following._replace(role="next_obs")
    return found


def is_state(stem: str) -> bool:
    """A file that has observations and states means the simulator's by the second."""
    return stem in _STATES.split()


def _meaning(name: str) -> Meaning:
    if role := _ROLES.get(name.replace("_", "")):
        return Meaning(role, name)
    if not (split := _STEM.fullmatch(name)) or _ROLES.get(split[1]) not in _VECTORS:
        return Meaning(None)
    found = Meaning(_ROLES[split[1]], split[1], split[2])
    if found.numbers or found.part.startswith("/"):
        return found
    vague = len(found.stem) < 3 or found.role == "reward" or _ASIDE.fullmatch(found.part)
    return Meaning(None) if vague else found
