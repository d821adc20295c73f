"""The learners, on logs whose right answers are known."""

import numpy as np
import pytest
from gymnasium.spaces import Box

import tacit
from tacit import Episodes, TacitWarning
from tacit.core import registry
from tacit.core.errors import DataError, SettingError, SpaceError
from tacit.offline.learner import OfflineAlgorithm
from tacit.studies.code import Code
from tests.offline.logs import QUICK, bandit, fork, quick
from tests.probes import bits

METHODS = [
    name for name in registry.ALGORITHMS if issubclass(registry.find(name), OfflineAlgorithm)
]
STATES = np.float32([[0], [1]])

pytestmark = pytest.mark.usefixtures("own_cache")


@pytest.mark.slow
@pytest.mark.parametrize("name", METHODS)
def test_actions_of_two_are_reached_with_no_environment(name):
    sharp = {"temperature": 30} if name == "iql" else {}
    policy = tacit.train(quick(name, **sharp), data=bandit(), steps=1000).policy
    assert policy.predict(STATES)[:, 0] == pytest.approx([-2, 2], abs=0.25)
    assert np.exp(policy.head.log_std) <= 0.1001


@pytest.mark.parametrize(("median", "expected"), [(True, 1), (False, 0.5)])
def test_stray_actions_shift_the_mean_and_not_the_median(median, expected):
    actions = np.tile([[1.0], [1], [1], [0.5], [-1]], (100, 1))
    data = Episodes.from_lengths(0 * actions, actions, actions, lengths=[5] * 100, terminated=True)
    policy = tacit.train(quick("top-share", median=median), data=data, steps=1000).policy
    assert policy.predict([0.0]) == pytest.approx([expected], abs=0.05)


@pytest.mark.parametrize("name", ["td3bc", pytest.param("rebrac", marks=pytest.mark.slow)])
def test_a_pull_moves_the_action_to_its_quantile_at_any_level_of_reward(name):
    """The logged actions are uniform from −1 to 1, so a pull of 0.5 leads to 0.5."""
    actions = np.linspace(-1, 1, 512)[:, None]
    data = bandit().replace(actions=actions, rewards=actions[:, 0] / 100 - 5, action_space=None)
    data = data.replace(observations=0 * data.observations)
    policy = tacit.train(quick(name, pull=0.5), data=data, steps=1000).policy
    assert policy.predict([0.0]) == pytest.approx([0.5], abs=0.1)


@pytest.mark.slow
def test_td3bc_goes_on_from_a_policy():
    start = tacit.train(quick("top-share"), data=bandit(), steps=1000).policy
    run = tacit.train(quick("td3bc", learning_rate=1e-6), data=bandit(), init=start, steps=1)
    assert run.policy.predict(STATES)[:, 0] == pytest.approx([-2, 2], abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bail", "bail-progressive", "top-share", "iql"])
def test_a_reward_is_credited_to_the_choice_before_it(name):
    assert tacit.train(quick(name), data=fork(), steps=1000).policy.predict(STATES[0]) == 1


@pytest.mark.parametrize("name", ["iql", "td3bc"])
@pytest.mark.parametrize(("terminated", "value"), [(False, 10), (True, 1)])
def test_a_time_limit_bootstraps_and_an_end_does_not(name, terminated, value):
    data = bandit().replace(rewards=np.ones(512), terminated=np.full(512, terminated))
    with pytest.warns(TacitWarning, match="constant"):
        run = tacit.train(quick(name), data=data, steps=1000)
    assert run.metrics[-1]["q"] == pytest.approx(value, rel=0.02)


@pytest.mark.parametrize("rule", ["ratio", "margin"])
@pytest.mark.parametrize(("factor", "shift"), [(1, 0), (1000, -(10**6))])
def test_bail_keeps_the_best_steps_of_poor_states_too(rule, factor, shift, tmp_path):
    data, bail = bandit(), quick("bail", rule=rule, share=0.2)
    rewards = factor * (data.rewards + 8 * data.observations[:, 0]) + shift
    options = {"out": tmp_path, "estimate": False}
    run = tacit.train(bail, data=data.replace(rewards=rewards), steps=1, **options)
    with np.load(tmp_path / "selection.npz") as selection:
        kept, envelope, best = selection["kept"], selection["envelope"], data.rewards == 0
    assert kept.tolist() == best.tolist()
    assert run.result["kept"] == best.sum()
    assert envelope[best] == pytest.approx(rewards[best], abs=0.1 * factor)


def test_a_cap_lowers_the_envelope_that_ranks():
    data, bail = bandit(), quick("bail", rule="margin", cap=1.0, share=0.1)
    run = tacit.train(bail, data=data, returns=data.rewards + 8 * data.observations[:, 0], steps=1)
    assert (run.result["cap"], run.result["threshold"]) == (1, 7)


def test_supplied_returns_overrule_the_rewards(tmp_path):
    data = bandit()
    np.savetxt(tmp_path / "returns.txt", -data.rewards)
    run = tacit.train(quick("bail"), data=data, returns=tmp_path / "returns.txt", steps=1000)
    assert run.policy.predict(STATES)[:, 0] == pytest.approx([2, -2], abs=0.25)


@pytest.mark.parametrize(
    ("name", "returns", "error", "words"),
    [
        ("bail", np.zeros(5), DataError, "512 steps"),
        ("bail", np.full(512, np.nan), DataError, "returns"),
        ("iql", np.zeros(512), SettingError, "These do: bail"),
    ],
)
def test_bad_returns_are_refused(name, returns, error, words):
    with pytest.raises(error, match=words):
        tacit.train(quick(name), data=bandit(), returns=returns)


def test_returns_and_envelope_are_reused_until_their_inputs_change(own_cache):
    def run(data=None, seed=0, **changes):
        return tacit.train(quick("bail", **changes), data=data or bandit(), steps=1, seed=seed)

    first = run()
    assert "reused" not in first.result
    assert bits(run().state) == bits(first.state)
    assert run(share=0.5, rule="margin").result["reused"] == ["returns", "envelope"]
    assert run(seed=1).result["reused"] == ["returns"]
    assert run(**{"envelope.penalty": 10}).result["reused"] == ["returns"]
    assert "reused" not in run(bandit().replace(rewards=2 * bandit().rewards)).result

    for path in own_cache.iterdir():
        path.write_bytes(path.read_bytes()[:-9])
    mended = run()
    assert "reused" not in mended.result
    assert bits(mended.state) == bits(first.state)


def test_a_worker_reuses_only_what_its_own_copy_of_the_code_gave(monkeypatch):
    def reused(source):
        variables = Code({"tacit": ("path", source)}, {}).worker_variables()
        monkeypatch.setenv("TACIT_CODE", variables["TACIT_CODE"])
        return "reused" in tacit.train(quick("bail"), data=bandit(), steps=1).result

    assert [reused(source) for source in (b"old", b"new", b"old")] == [False, False, True]


def test_each_seed_names_only_what_it_reused():
    runs = tacit.train_seeds(quick("bail"), data=bandit(), steps=1, seeds=3)
    assert [run.result.get("reused") for run in runs] == [None, ["returns"], ["returns"]]


def test_progressive_bail_narrows_its_share_of_each_batch():
    bail = quick("bail-progressive", threshold_from="batch", schedule="linear", share=0.2)
    data = bandit()
    data = data.replace(rewards=data.rewards + np.random.default_rng(0).normal(0, 0.01, 512))
    rows = tacit.train(bail, data=data, steps=4 * QUICK["check_every"]).metrics
    assert [row["share"] for row in rows] == pytest.approx([1, 0.8, 0.6, 0.4])
    assert [row["selected"] for row in rows] == pytest.approx([64, 51, 38, 26], abs=0.5)


@pytest.mark.parametrize(
    ("schedule", "shares"),
    [("linear-constant", [1, 0.6, 0.2, 0.2]), ("sigmoid", [1, 0.6, 0.36, 0.2571])],
)
def test_the_other_schedules(schedule, shares):
    bail = tacit.ProgressiveBAIL(schedule=schedule, share=0.2, steepness=4 * np.log(3))
    assert [bail.share_at(n / 4) for n in range(4)] == pytest.approx(shares, abs=1e-4)


@pytest.mark.parametrize("cap", ["auto", -100.0])
@pytest.mark.slow
def test_progressive_bail_under_a_cap(cap):
    run = tacit.train(quick("bail-progressive", cap=cap, rule="margin"), data=bandit(), steps=200)
    if cap == "auto":  # A log within one window is capped at its envelope's top.
        assert run.result["cap"] == pytest.approx(bandit().rewards.max(), abs=0.5)
    else:  # The best action earns 0, and over a quarter of the log has it.
        assert run.result["threshold"] == pytest.approx(100)


@pytest.mark.parametrize("name", METHODS)
class TestBadLogs:
    def train(self, name, data):
        policy = tacit.train(quick(name), data=data, steps=100).policy
        assert np.abs(policy.predict(STATES)).max() <= 2

    def test_no_rewards(self, name):
        with pytest.raises(DataError, match=r"needs rewards.*name it with --reward"):
            self.train(name, bandit().replace(rewards=None))

    def test_several_objectives(self, name):
        with pytest.raises(DataError, match="one reward a step"):
            self.train(name, bandit().replace(rewards=np.ones((512, 2))))

    def test_one_episode(self, name):
        data = bandit()
        last = np.arange(512) == 511
        with pytest.warns(TacitWarning, match="one episode only"):
            self.train(
                name, Episodes.from_arrays(data.observations, data.actions, data.rewards, last)
            )

    def test_no_episode_ends(self, name):
        data = bandit()
        with pytest.warns(TacitWarning, match="no episode ends"):
            self.train(name, Episodes.from_arrays(data.observations, data.actions, data.rewards))

    @pytest.mark.parametrize(("reward", "meaning"), [(0, "no action"), (-1, "shorter episodes")])
    def test_constant_rewards(self, name, reward, meaning):
        with pytest.warns(TacitWarning, match=meaning):
            self.train(name, bandit().replace(rewards=np.full(512, reward)))

    def test_actions_outside_their_bounds(self, name):
        data = bandit()
        with pytest.warns(TacitWarning, match="outside the bounds"):
            self.train(name, data.replace(actions=3 * data.actions, action_space=Box(-2, 2, (1,))))

    @pytest.mark.slow
    def test_a_single_step(self, name):
        with pytest.warns(TacitWarning):
            self.train(name, bandit()[0].replace(action_space=Box(-2, 2, (1,))))


def test_bootstrapping_needs_a_next_state():
    data = bandit().replace(terminated=np.zeros(512, bool), has_final=np.zeros(512, bool))
    with pytest.raises(DataError, match="next observations"):
        tacit.train(quick("iql"), data=data)


def test_td3bc_refuses_choices():
    with pytest.raises(SpaceError, match="Box"):
        tacit.train(quick("td3bc"), data=fork())
