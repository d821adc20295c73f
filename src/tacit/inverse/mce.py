"""Maximum causal entropy inverse reinforcement learning (Ziebart, Bagnell and Dey 2010)."""

from tacit.inverse.matching import Matching, Soft


class MCEIRL(Matching):
    """Maximum causal entropy IRL: infer each state's reward, where transitions are known."""

    @property
    def planner(self) -> Soft:
        return "causal"
