"""How well the reward foresees the teacher's answers, and the clips that it likes and dislikes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tacit.core import trees
from tacit.core.wording import counted, warn
from tacit.preferences.bradley_terry import held_out_by
from tacit.preferences.questions import Questions
from tacit.preferences.viewing import RATE, view
from tacit.report.page import Page
from tacit.report.section import Outcome, Rows, Section
from tacit.runs.score import wilson_interval

_SHOWN, _BLOCK = 3, 64
_TEACHERS = {
    "person": "a person",
    "function": "a function",
    "synthetic": "a synthetic teacher, who read the true reward",
    "given": "a table or an earlier run",
}


def agreement(returns: np.ndarray, answers: np.ndarray) -> dict[str, Any]:
    """From the returns along the axes (member, pair, side). Ties and skips test nothing."""
    decisive = np.flatnonzero((answers == 0) | (answers == 1))
    if not len(decisive):
        doubt = "No answer preferred either clip, so the reward says nothing."
        return {"held_out_accuracy": None, "contradicted": None, "doubt": doubt}
    leads = ((returns[..., 0] - returns[..., 1]) * (2 * answers - 1))[:, decisive]
    foreseen = leads[held_out_by(decisive, len(leads)), np.arange(len(decisive))] > 0
    low, high = wilson_interval(float(foreseen.mean()), len(decisive))
    found = {
        "held_out_accuracy": float(foreseen.mean()),
        "accuracy_interval": [low, high],
        "contradicted": float((leads.mean(axis=0) <= 0).mean()),
    }
    doubt = (
        "The reward foresees held-out answers no better than a coin may. Ask for more, and check "
        "that what the teacher goes by is in the observations and actions."
    )
    return found | ({"doubt": doubt} if low <= 0.5 else {})


class PreferencesSection(Section):
    def conclude(self, outcome: Outcome) -> dict[str, Any]:
        interview, model = outcome.problem.sampler, outcome.state.model
        interview.export()
        pairs, answers = interview.compared()
        blocks = (trees.take(pairs, np.s_[n : n + _BLOCK]) for n in range(0, len(answers), _BLOCK))
        returns = np.concatenate(
            [model.returns(model.rewards(b), b.present) for b in blocks], axis=1
        )
        found, order = agreement(returns, answers), returns.mean(axis=0).ravel().argsort()
        warn(found.get("doubt"))
        outcome.artifacts["comparisons"] = interview.questions.comparisons()
        return found | {
            "teacher": interview.teacher.kind,
            "answers": len(answers),
            "ties": int((answers == 0.5).sum()),
            "skips": int(np.isnan(answers).sum()),
            "best_clips": order[::-1][:_SHOWN].tolist(),
            "worst_clips": order[:_SHOWN].tolist(),
        }

    def verdict(self, result: Mapping[str, Any]) -> str | None:
        return result.get("doubt")

    def headline(self, result: Mapping[str, Any]) -> Rows:
        if not result:
            return []
        label = "synthetic answers" if result["teacher"] == "synthetic" else "answers"
        found = [(label, f"{result['answers']:,}")]
        if result["held_out_accuracy"] is None:
            return found
        accuracy = "{:.0%} [{:.0%}, {:.0%}]".format(
            result["held_out_accuracy"], *result["accuracy_interval"]
        )
        return [
            *found,
            ("held-out accuracy", accuracy),
            ("contradicted", f"{result['contradicted']:.0%}"),
        ]

    def draw(self, page: Page, folder: Path, result: Mapping[str, Any]) -> None:
        if not result:
            return
        page.heading("The reward")
        page.text(
            f"The answers came from {_TEACHERS[result['teacher']]}, with "
            f"{counted(result['ties'], 'tie')} and {counted(result['skips'], 'skip')}. Each of the "
            "others was held out from one member of the ensemble, and the accuracy is how often "
            "that member agrees. Chosen pairs are the hard ones, so it is lower than on random "
            "pairs. An answer is contradicted if the whole ensemble, which did learn from it, "
            "still prefers the other clip."
        )
        questions, clips = Questions(folder), []
        for title, key in (("Liked most", "best_clips"), ("Liked least", "worst_clips")):
            for number, side in (divmod(clip, 2) for clip in result[key]):
                if number < len(questions.pairs):
                    clip = view(questions.pairs[number][side], *questions.films(number)[side:][:1])
                    clips.append(clip | {"title": f"{title}: clip {2 * number + side}"})
        page.widget("tacit.preferences", "clips", {"clips": clips, "rate": RATE, "columns": _SHOWN})
