"""Models that Stable-Baselines3 wrote, against what it predicts. See `write_sb3_models.py`."""

import os
import pickle
import shutil
import tarfile
import warnings
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box

import tacit
from tacit.core.errors import FileError, SettingError, TacitWarning
from tacit.studies import toml

pytestmark = pytest.mark.filterwarnings("error::tacit.core.errors.TacitWarning")

ALGORITHMS = ["ppo", "a2c", "sac", "td3", "ddpg", "tqc", "dqn"]
PLAIN = [
    *ALGORITHMS,
    *["multi_discrete", "multi_binary", "grid", "named_extractor", "ppo_sde", "sac_sde"],
    *["sac_shared", "wide_bounds", "stacked", "crossq", "ars", "ars_linear"],
]
NORMALISED = [
    *(f"{name}_dict" for name in ALGORITHMS),
    *["ppo", "zoo", "sac", "td3_unbounded", "ddpg_double", "her"],
]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sb3")
    with tarfile.open(Path(__file__).with_name("sb3_models.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def gather(models, tmp_path):
    """Copies a model, and files under new names, into an empty folder. Gives the model's path."""

    def copy(model, files=None):
        for name, source in (files or {}).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            shutil.copy(models / source, tmp_path / name)
        shutil.copy((models / model).with_suffix(".npz"), tmp_path)
        return Path(shutil.copy(models / model, tmp_path))

    return copy


def opened(path, **options):
    """The policy, and the text of its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", TacitWarning)
        policy = tacit.load_policy(path, **options)
    return policy, " ".join(str(warning.message) for warning in caught)


def recorded(path):
    record = dict(np.load(path.with_suffix(".npz")))
    parts = {key.removeprefix("obs/"): part for key, part in record.items() if "/" in key}
    return parts or record["obs"], record


def acts_as_recorded(policy, path):
    obs, record = recorded(path)
    actions, expected = policy.predict(obs), record["action"]
    assert len(np.unique(expected, axis=0)) > 1
    tolerance = 2e-5 * max(1, np.abs(expected).max())
    return actions.shape == expected.shape and np.allclose(actions, expected, 0, tolerance)


def assert_draws_as_recorded(policy, path, draws=4000):
    obs, record = recorded(path)
    if "std" in record:
        is_dict = isinstance(obs, dict)
        many = {k: v.repeat(draws, 0) for k, v in obs.items()} if is_dict else obs.repeat(draws, 0)
        drawn = policy.predict(many, deterministic=False, seed=0).astype(float)
        drawn = drawn.reshape(len(record["std"]), draws, -1)
        np.testing.assert_allclose(drawn.mean(axis=1), record["mean"], atol=0.15)
        np.testing.assert_allclose(drawn.std(axis=1), record["std"], rtol=0.08, atol=0.05)


@pytest.mark.parametrize("name", PLAIN)
def test_policies_act_and_draw_as_the_library_does(name, models):
    policy = tacit.load_policy(path := models / "plain" / name / "model.zip")
    assert acts_as_recorded(policy, path)
    assert_draws_as_recorded(policy, path)


@pytest.mark.parametrize("name", NORMALISED)
def test_statistics_are_applied(name, models, tmp_path):
    policy, said = opened(path := models / "normalised" / name / "model.zip")
    assert said == f"Observations are normalised by {next(path.parent.rglob('*.pkl'))}."
    assert_draws_as_recorded(policy, path)
    policy.save(tmp_path / "policy")
    assert acts_as_recorded(tacit.load_policy(tmp_path / "policy"), path)


@pytest.mark.parametrize("name", NORMALISED)
def test_missing_statistics_are_pointed_out_until_named_or_declined(name, models, gather):
    path = gather(f"normalised/{name}/model.zip")
    statistics = next((models / "normalised" / name).rglob("*.pkl"))
    with pytest.warns(TacitWarning, match="trained with VecNormalize.*statistics=FILE"):
        tacit.load_policy(path)
    assert acts_as_recorded(tacit.load_policy(path, statistics=statistics), path)
    assert acts_as_recorded(tacit.load_policy(f"{path},statistics={statistics}"), path)
    shutil.copy(statistics, path.parent)
    assert not acts_as_recorded(tacit.load_policy(f"{path},statistics=none"), path)


@pytest.mark.parametrize("name", ["ppo", "sac"])
def test_normalised_rewards_change_nothing(name, models):
    path = models / "rewards_only" / name / "model.zip"
    assert acts_as_recorded(tacit.load_policy(path), path)


@pytest.mark.parametrize("name", ["ppo", "sac"])
@pytest.mark.parametrize("steps", [56, 112, 168])
def test_each_checkpoint_takes_its_own_statistics_under_any_name(name, steps, models, gather):
    model = f"checkpoints/{name}/run_{steps}_steps.zip"
    policy, said = opened(models / model)
    assert said.endswith(f"run_vecnormalize_{steps}_steps.pkl.")
    assert acts_as_recorded(policy, models / model)

    renamed = dict(zip("bca", sorted((models / model).parent.glob("*.pkl")), strict=True))
    path = gather(model, {f"{letter}.pkl": source for letter, source in renamed.items()})
    assert acts_as_recorded(opened(path)[0], path)


def test_the_best_model_takes_the_statistics_of_its_step_one_folder_down(models):
    policy, said = opened(path := models / "best" / "best_model.zip")
    assert said.endswith("statistics.pkl.")
    assert acts_as_recorded(policy, path)


def test_statistics_of_a_later_step_are_applied_with_both_counts(gather):
    path = gather("best/best_model.zip", {"Drift-v0/vecnormalize.pkl": "best/final.pkl"})
    assert "saved after 192 steps, and the policy after" in opened(path)[1]


def test_no_choice_is_made_among_statistics_of_other_steps(gather):
    files = {f"{n}.pkl": f"checkpoints/ppo/run_vecnormalize_{n}_steps.pkl" for n in (56, 112)}
    policy, said = opened(gather("normalised/ppo/model.zip", files))
    assert "None is applied, as any of these could be its own: 112.pkl, 56.pkl" in said
    assert not policy.encoder.normaliser.mean.any()


def test_two_seeds_with_the_same_steps_are_told_apart(models, gather):
    other = {"vecnormalize.pkl": "normalised/ppo_other_seed/vec_normalize.pkl"}
    path = gather("normalised/ppo/model.zip", other)
    assert "its last observations are not the policy's" in opened(path)[1]
    assert "as you asked, but" in opened(path, statistics=path.with_name("vecnormalize.pkl"))[1]
    shutil.copy(models / "normalised/ppo/vec_normalize.pkl", path.with_name("z.pkl"))
    assert acts_as_recorded(opened(path)[0], path)


@pytest.mark.parametrize("name", ["ppo", "sac", "td3", "dqn"])
def test_a_policy_of_raw_observations_passes_over_its_neighbours_statistics(name, gather):
    stray = {"vecnormalize.pkl": "normalised/small/vec_normalize.pkl"}
    policy, said = opened(path := gather(f"plain/{name}/model.zip", stray))
    assert "vecnormalize.pkl is passed over" in said
    assert acts_as_recorded(policy, path)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("normalised/small/vec_normalize.pkl", "other bounds"),
        ("normalised/her/vec_normalize.pkl", "unlike the policy"),
        ("plain/ppo/model.npz", "not what VecNormalize.save writes"),
    ],
)
def test_statistics_of_another_environment_are_passed_over(source, reason, gather):
    policy, said = opened(gather("normalised/ppo/model.zip", {"vec_normalize.pkl": source}))
    assert reason in said
    assert not policy.encoder.normaliser.mean.any()


def test_frames_stacked_after_normalising_are_refused(models):
    path = models / "refused" / "stacked" / "model.zip"
    assert "VecFrameStack" in opened(path)[1]
    with pytest.raises(FileError, match="VecFrameStack"):
        tacit.load_policy(path, statistics=path.with_name("vec_normalize.pkl"))


def test_the_zoos_statistics_must_be_whole(gather):
    path = gather("normalised/ppo/model.zip", {"vecnormalize.pkl": "best/final.pkl"})
    os.truncate(path.with_name("vecnormalize.pkl"), 300)
    with pytest.raises(FileError, match=r"cut short.*statistics=none"):
        tacit.load_policy(path)


def test_no_code_in_statistics_runs(gather, tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "vec_normalize.pkl").write_bytes(pickle.dumps(Call()))
    assert "not what VecNormalize.save writes" in opened(gather("normalised/ppo/model.zip"))[1]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["ppo", "sac", "dqn"])
def test_a_policy_saved_without_its_model(name, models):
    policy = tacit.load_policy(models / "plain" / name / "policy.pth")
    assert acts_as_recorded(policy, models / "plain" / name / "model.zip")


@pytest.mark.parametrize(
    ("name", "message"), [("start", "starts at -1"), ("own_class", "__main__")]
)
def test_what_may_surprise_is_pointed_out(name, message, models):
    policy, said = opened(path := models / "odd" / name / "model.zip")
    assert message in said
    assert acts_as_recorded(policy, path)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("elu", "'elu'"), ("image", "images"), ("lstm", "LSTM"), ("qrdqn", "another kind")],
)
def test_what_cannot_be_reproduced_is_refused(name, cause, models):
    with pytest.raises(FileError, match=cause):
        tacit.load_policy(models / "refused" / name / "model.zip")


def test_statistics_that_cannot_be_used_are_an_error(models, tmp_path):
    path = models / "plain" / "ppo" / "model.zip"
    with pytest.raises(FileError, match="no file or folder"):
        tacit.load_policy(path, statistics=tmp_path / "absent.pkl")
    with pytest.raises(SettingError, match='a file or "none"'):
        tacit.load_policy(path, statistics=False)
    tacit.load_policy(path).save(tmp_path / "policy")
    with pytest.raises(SettingError, match="its own statistics"):
        tacit.load_policy(tmp_path / "policy", statistics="none")


def test_commands_take_statistics_after_the_path(models, gather, cli, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    path = gather("normalised/sac/model.zip")
    named = f"{path},statistics={models / 'normalised/sac/env.pkl'}"
    assert cli("export", named, tmp_path / "policy.onnx").status == 0
    obs, record = recorded(path)
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    actions = session.run(None, {session.get_inputs()[0].name: obs})[0]
    np.testing.assert_allclose(actions, record["action"], atol=1e-4)


def test_an_environment_gives_the_policy_raw_observations(models, gather):
    path = gather("normalised/ppo/model.zip")
    obs, record = recorded(path)

    class OneStep(gymnasium.Env):
        observation_space, action_space = Box(-500, 500, (3,)), Box(-5, 5, (2,))

        def reset(self, *, seed=None, options=None):
            return obs[0], {}

        def step(self, action):
            return obs[0], float(action.sum()), True, False, {}

    named = f"{path},statistics={models / 'normalised/ppo/vec_normalize.pkl'}"
    score = tacit.evaluate(named, OneStep(), 1)
    assert score.mean == pytest.approx(record["action"][0].sum(), abs=1e-4)


@pytest.mark.parametrize("suffix", ["", ",statistics=vec_normalize.pkl"])
def test_a_study_keeps_a_models_statistics(suffix, gather, tmp_path):
    path = gather(
        "normalised/ppo/model.zip", {"vec_normalize.pkl": "normalised/ppo/vec_normalize.pkl"}
    )
    content = {"tasks": {"CartPole-v1": {"init": path.name + suffix}}}
    with warnings.catch_warnings(action="ignore", category=TacitWarning):
        ((_, task),) = toml._tasks(content, tmp_path, None)
    assert acts_as_recorded(task.init, path)
