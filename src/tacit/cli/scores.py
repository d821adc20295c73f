"""A score, as the commands show it."""

from tacit.core.objectives import signs
from tacit.envs.factory import EnvFactory, objectives_of
from tacit.runs.evaluation import Score


def score_rows(score: Score, env: EnvFactory | None, suffix: str = "") -> list[tuple[str, str]]:
    """The return, or each objective under its name, with costs as positive amounts."""
    if env is None or score.returns[0].size == 1:
        return [("return", f"{score}{suffix}")]
    objectives = objectives_of(env)
    amounts = (score.returns * signs(objectives)).T + 0.0  # Adding 0 leaves no -0.
    return [
        (objective.label, f"{Score(own, score.lengths)}{suffix}")
        for objective, own in zip(objectives, amounts, strict=True)
    ]
