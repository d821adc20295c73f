"""Faults of learners and of runs, each with its right answer."""

import shutil
import warnings

import equinox as eqx
import gymnasium
import jax
import numpy as np
import optax
import pytest
from gymnasium.spaces import Box
from gymnasium.wrappers import TransformObservation

import tacit
from tacit.core import registry
from tacit.data import precision
from tacit.nn.heads import head_for
from tacit.offline.monte_carlo import augmented_returns
from tacit.rl import Problem
from tests import test_conformance as conformance
from tests.nn.networks import normed
from tests.probes import Quiz, stop_at

QUICK = tacit.BC(hidden=(16,), check_every=50)
NEURAL = [name for name in registry.ALGORITHMS if not conformance.plans(name)]


def in_episodes(obs, actions, **options):
    ends = np.arange(1, len(actions) + 1) % 20 == 0
    return tacit.Episodes.from_arrays(obs, actions, truncations=ends, **options)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape)


@pytest.fixture
def no_warnings():
    with warnings.catch_warnings(action="error", category=tacit.TacitWarning):
        yield


@pytest.mark.parametrize(
    ("offset", "unit"),
    [(1e6, 1), (48.85, 5e-5), (1.7e9, 1800)],
    ids=["a million", "a latitude", "Unix time"],
)
def test_a_column_far_from_zero_is_learnt_and_named(offset, unit):
    cue = noise(2000, 2)
    obs, actions = cue * [1, unit] + [0, offset], (cue[:, 1] > 0).astype(int)
    with pytest.warns(tacit.TacitWarning, match="Column 1 of the observations"):
        policy = tacit.train(QUICK, data=in_episodes(obs, actions), steps=1000).policy
    assert (policy.predict(obs) == actions).mean() > 0.96


def test_a_column_that_single_precision_flattens_is_named():
    obs = 1_700_000_000_000 + np.arange(400)[:, None]  # Milliseconds, as whole numbers.
    with pytest.warns(tacit.TacitWarning) as said:
        tacit.train(QUICK, data=in_episodes(obs, np.arange(400) // 200), steps=50)
    assert "Column 0 of the observations" in str(said[0].message)


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (np.where(np.arange(2000) == 7, -9999, noise(2000)), "99% of it between"),
        (1e18 * noise(2000), "larger unit"),
    ],
    ids=["a sentinel", "a tiny unit"],
)
def test_a_stretched_column_is_named(column, words):
    data = in_episodes(np.c_[noise(2000), column], np.zeros(2000))
    with pytest.warns(tacit.TacitWarning, match=f"Column 1 of the observations.*{words}"):
        precision.warn_of_columns(data)


def test_rounding_in_a_constant_column_is_not_named(no_warnings):
    precision.warn_of_columns(in_episodes(np.tile([0.3, 0.1 + 0.2], 20), np.zeros(40)))


def test_a_simulators_column_far_from_zero_is_named():
    def make():
        space = Box(-np.inf, np.inf, (4,), np.float64)
        clock = lambda obs: obs + np.array([0, 1.7e9, 0, 0])  # noqa: E731
        return TransformObservation(gymnasium.make("CartPole-v1"), clock, space)

    with pytest.warns(tacit.TacitWarning, match="Column 1 of the observations of"):
        tacit.evaluate(lambda obs: 0, make, 120)


def test_bounds_that_may_stand_for_none_are_pointed_out_to_an_explorer():
    problem = Problem(Box(-1, 1, (1,)), Box(-1e6, 1e6, (1,)))
    with pytest.warns(tacit.TacitWarning, match="Exploration spans"):
        tacit.PPO().new_policy(problem, (4,), np.random.default_rng(0))


@pytest.mark.parametrize(("offset", "unit"), [(0, 1e-14), (0, 1e12), (-3000, 1)])
def test_other_units_need_no_warning(offset, unit, no_warnings):
    cue = noise(2000, 2)
    obs, actions = cue * [1, unit] + [0, offset], (cue[:, 1] > 0).astype(int)
    policy = tacit.train(QUICK, data=in_episodes(obs, actions), steps=1000).policy
    assert (policy.predict(obs) == actions).mean() > 0.99


class InUnits(Quiz):
    """A quiz whose cues and continuous answers are `offset + unit * x`."""

    unit: tuple = eqx.field(static=True, default=(1.0, 1.0))
    offset: tuple = eqx.field(static=True, default=(0.0, 0.0))

    def moved(self, values):
        return np.float32(self.offset) + np.float32(self.unit) * values

    @property
    def action_space(self):
        plain = super().action_space
        return (
            Box(self.moved(plain.low), self.moved(plain.high)) if self.answers == "box" else plain
        )

    def observe(self, state):
        return self.moved(super().observe(state))

    def step(self, state, action, key):
        if self.answers == "box":
            action = (action - np.float32(self.offset)) / np.float32(self.unit)
        return super().step(state, action, key)

    def expert(self):
        plain = Quiz(answers=self.answers).expert()

        def answer(obs):
            action = plain([np.sign(obs[0] - self.offset[0]), 0.5])
            return self.moved(action) if self.answers == "box" else action

        return answer


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in ("bc", "ppo") else pytest.mark.slow) for n in NEURAL]
)
def test_no_learner_depends_on_units_or_offsets(name):
    """Each learner has its own draw: a column and an action tiny, and the others huge."""
    rng = np.random.default_rng(NEURAL.index(name))
    unit = rng.permutation(10.0 ** (rng.uniform(4, 8, 2) * [-1, 1]))
    offset = unit * rng.uniform(-3000, 3000, 2)
    takes_box = Box in registry.find(name).action_spaces
    quiz = InUnits(answers="box" if takes_box else "discrete", unit=(*unit,), offset=(*offset,))
    rounds = conformance.rounds_to_learn(name, quiz.answers)
    assert np.ravel(conformance.train(name, quiz, rounds=rounds).score.mean)[0] > 4.5


@pytest.mark.parametrize("bound", [4e5, 5e5, 1e12])
def test_bounds_of_any_size_set_the_scale(bound):
    assert head_for(Box(-bound, bound, (1,))).decode(np.ones((1, 1)) / 2) == pytest.approx(
        bound / 2
    )


@pytest.mark.parametrize("bound", [1e6, float(np.finfo(np.float32).max)])
def test_bounds_that_only_stand_for_none_leave_the_scale_to_the_data(bound):
    obs = noise(400, 1)
    data = in_episodes(obs, obs / 2, action_space=Box(-bound, bound, (1,)))
    policy = tacit.train(QUICK, data=data, steps=1000).policy
    np.testing.assert_allclose(policy.predict(obs), obs / 2, atol=0.03)


def test_augmented_returns_join_the_same_states_in_any_unit():
    obs, actions = noise(200, 2), np.zeros(200, int)
    plain, scaled = (
        augmented_returns(in_episodes(obs * unit, actions, rewards=noise(200, seed=1)), 0.9, 20)
        for unit in ([1, 1], [1024, 1])
    )
    np.testing.assert_allclose(plain, scaled)


def test_actions_that_nothing_predicts_end_in_a_warning(tmp_path):
    with pytest.warns(tacit.TacitWarning, match="hardly better than their mean.*--history"):
        run = tacit.train(
            QUICK, data=in_episodes(noise(2000, 2), noise(2000, 1, seed=1)), steps=200, out=tmp_path
        )
    assert run.result["doubt"] in (tmp_path / "report.html").read_text()


def test_one_long_episode_of_noise_ends_in_a_warning():
    data = tacit.Episodes.from_arrays(noise(400, 2), noise(400, 1, seed=1))
    with pytest.warns(tacit.TacitWarning, match="No steps were held out"):
        tacit.train(QUICK, data=data, steps=200)


def test_a_demonstrator_who_draws_is_no_cause_for_doubt(no_warnings):
    obs = noise(4000, 1)
    actions = (noise(4000, seed=1) + 1) / 2 < np.where(obs[:, 0] > 0, 0.4, 0.02)
    assert "doubt" not in tacit.train(QUICK, data=in_episodes(obs, actions * 1), steps=500).result


def test_actions_that_stand_beside_the_wrong_observation_end_in_a_warning():
    obs = noise(2000, 1)
    with pytest.warns(tacit.TacitWarning, match="hardly better"):
        tacit.train(QUICK, data=in_episodes(obs, np.roll(obs[:, 0] > 0, 1) * 1), steps=200)


@pytest.mark.parametrize("algorithm", [QUICK, tacit.TopShare(hidden=(16,))], ids=["bc", "log"])
@pytest.mark.parametrize("discrete", [False, True])
def test_a_policy_that_ignores_its_observation_ends_in_a_warning(algorithm, discrete):
    obs = noise(1000, 2)
    actions = (obs[:, 0] > 0.6) * 1 if discrete else obs[:, :1]

    def blind(inputs, outputs, key):
        last = eqx.nn.Linear(inputs, outputs, key=key)
        return eqx.nn.Sequential([eqx.nn.Lambda(jax.numpy.zeros_like), last])

    data = in_episodes(obs, actions, rewards=noise(1000, seed=1))
    with pytest.warns(tacit.TacitWarning, match="same action whatever it observes"):
        tacit.train(algorithm.replace(network=blind), data=data, steps=300)


def test_copying_a_constant_expert_is_no_cause_for_doubt(no_warnings):
    run = tacit.train(QUICK, data=in_episodes(noise(400, 2), np.full((400, 1), 0.3)), steps=200)
    assert "doubt" not in run.result


@pytest.mark.slow
def test_cloning_does_not_stop_on_noise(shared_data):
    data = shared_data / "demos/imitation/pendulum_final.npz"
    run = tacit.train(tacit.BC(), "Pendulum-v1", data, seed=71, evaluations=0)
    assert run.score.mean > -200


@pytest.mark.parametrize("method", [tacit.GAIL, tacit.AIRL])
def test_a_part_of_a_setting_changes_that_part_alone(method):
    assert method(learner=tacit.PPO(envs=8)) == method().replace(learner={"envs": 8})
    assert method(learner=tacit.PPO(envs=8)).learner.gamma == 0.95
    assert method(learner=tacit.PPO(gamma=0.99)).learner.gamma == 0.99
    assert tacit.DAC(learner=tacit.SAC(envs=8)).learner.gamma == 0.98
    deep = tacit.MetaAIRL(airl=tacit.AIRL(learner=tacit.PPO(envs=8))).airl
    assert (deep.state_only, deep.learner.gamma, deep.learner.envs) == (True, 0.95, 8)


@pytest.mark.slow
def test_a_starting_policy_overrules_the_widths_and_the_config_says_so():
    data = tacit.collect(Quiz().expert(), Quiz(), 4)
    start = tacit.Policy.create(
        *data.spaces(), (64, 64), np.random.default_rng(0), activation="relu"
    )
    with pytest.warns(tacit.TacitWarning, match=r"hidden=\(8,\)"):
        run = tacit.train(tacit.BC(hidden=(8,)), data=data, init=start, steps=1)
    assert [run.config["settings"][name] for name in ("hidden", "activation")] == [[64, 64], "relu"]
    with pytest.warns(tacit.TacitWarning, match="only the critics"):
        run = tacit.train(tacit.PPO(hidden=(8,)), Quiz(), init=start, steps=1, evaluations=0)
    assert run.config["starting_policy"] == {"hidden": (64, 64), "activation": "relu"}
    with pytest.warns(tacit.TacitWarning, match="network"):
        tacit.train(tacit.BC(network=normed), data=data, init=start, steps=1)


@pytest.mark.slow
def test_another_optimiser_or_network_of_the_same_name_is_another_run(tmp_path):
    def train(rate, activation, **options):
        def make(inputs, outputs, key):
            return normed(inputs, outputs, key, activation)

        algorithm = tacit.BC(optimiser=optax.adam(rate), network=make, check_every=5)
        return tacit.train(algorithm, data=data, steps=10, out=tmp_path, **options)

    data = tacit.collect(Quiz().expert(), Quiz(), 4)
    with pytest.raises(KeyboardInterrupt):
        train(1e-3, jax.nn.relu, callback=stop_at(5))
    with pytest.raises(tacit.TacitError, match="different run"):
        train(1e-2, jax.nn.relu, resume=True)
    with pytest.raises(tacit.TacitError, match="builds another"):
        train(1e-3, jax.nn.tanh, resume=True)
    assert train(1e-3, jax.nn.relu, resume=True).result["steps"] == 10


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize("lost", ["the folder", "its files", "the newest", "all but the policy"])
def test_a_run_without_its_checkpoints_is_not_overwritten(lost, tmp_path):
    data = tacit.collect(Quiz().expert(), Quiz(), 4)
    tacit.train(QUICK, data=data, steps=100, out=tmp_path)
    checkpoints = sorted((tmp_path / "checkpoints").iterdir())
    for path in checkpoints[-1:] if lost == "the newest" else checkpoints:
        path.unlink()
    if lost == "the folder":
        shutil.rmtree(tmp_path / "checkpoints")
    for name in ("result.json", "metrics.jsonl") * (lost == "all but the policy"):
        (tmp_path / name).unlink()
    before = contents(tmp_path)
    with pytest.raises(tacit.TacitError, match="--init"):
        tacit.train(QUICK, data=data, out=tmp_path, resume=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(n, marks=() if n in ("sac", "dqn") else pytest.mark.slow)
        for n in registry.ALGORITHMS
    ],
)
def test_every_algorithm_trains_in_double_precision(name, tmp_path):
    box = Box in registry.find(name).action_spaces
    with jax.enable_x64(True):
        run = conformance.train(name, Quiz(answers="box") if box else None, rounds=3, out=tmp_path)
        assert jax.config.jax_enable_x64
    obs = (
        tacit.collect(run.policy, run._spec.problem.env, 1).observations
        if conformance.plans(name)
        else [[1, 0.5]]
    )
    assert np.isfinite(tacit.load_policy(tmp_path).predict(obs)).all()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda data: tacit.train(tacit.PPO(), Quiz(), reward=lambda o, a: 1), "not a function"),
        (lambda data: tacit.train(tacit.BC(), data), "data="),
        (lambda data: tacit.train(tacit.GAIL(), data, Quiz()), "data="),
        (lambda data: tacit.train(tacit.BC, data=data), "Expected an algorithm"),
        (
            lambda data: tacit.train(tacit.GAIL(learner=tacit.ModularPPO()), Quiz(), data),
            "ModularPPO can't",
        ),
        (
            lambda data: tacit.train(
                tacit.MAML(learner=tacit.ModularPPO()), "tacit/Arms-v0", partners="train"
            ),
            "ModularPPO can't",
        ),
        (
            lambda data: tacit.train(tacit.SelfPlay(learner=tacit.ModularPPO()), "tacit/Arms-v0"),
            "ModularPPO can't",
        ),
        (lambda data: tacit.GAIL(learner=tacit.BC()), "learner must be"),
    ],
)
def test_a_mistaken_argument_is_named(call, words):
    with pytest.raises(tacit.TacitError, match=words):
        call(tacit.collect(Quiz().expert(), Quiz(), 2))


@pytest.mark.parametrize(
    "flags",
    [
        "ppo --hidden 1000000 1000000",
        "ppo --hidden 20000 20000",
        "ppo --horizon 1000000000",
        "ppo --epochs 1000000000",
        "sac --replay 1000000000000",
        "sac --batch 1000000000",
        "dqn --updates 1000000000",
        "self-play --size 1000000",
    ],
)
def test_a_size_past_its_limit_is_refused_and_leaves_nothing(flags, cli, tmp_path):
    outcome = cli("train", *flags.split(), "--env", "CartPole-v1", "--out", tmp_path / "run")
    assert (outcome.status, list(tmp_path.iterdir())) == (2, [])
    assert flags.split()[1].removeprefix("--") in outcome.err
