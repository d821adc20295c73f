"""Two families of defaults, for the methods that no one set serves on small tasks and on bodies."""

from typing import ClassVar, Literal, Self, TypeVar

from tacit.core.settings import setting
from tacit.rl.algorithm import NeuralAlgorithm, Problem

S = TypeVar("S")


class WithPreset(NeuralAlgorithm[S]):
    """Its defaults hang on `problem.has_joints`. `for_joints` says how, in words."""

    preset: Literal["auto", "small", "joints"] = setting(
        "auto",
        "The family of defaults. joints was tuned on walking robots, and auto takes it for three "
        "or more continuous actions.",
    )

    for_joints: ClassVar[str]

    def prepare(self, problem: Problem) -> tuple[Self, Problem]:
        return super().prepare(problem.replace(preset=self.preset))

    def notes(self, problem: Problem) -> tuple[str, ...]:
        if problem.preset != "auto" or not problem.has_joints:
            return ()
        return (
            f"With three or more continuous actions, the preset is joints: {self.for_joints}. "
            "--preset small gives the other defaults.",
        )
