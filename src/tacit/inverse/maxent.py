"""Maximum entropy inverse reinforcement learning (Ziebart, Maas, Bagnell and Dey 2008)."""

from tacit.inverse.matching import Matching, Soft


class MaxEntIRL(Matching):
    """Maximum entropy IRL: infer each state's reward, where moves are known and certain."""

    @property
    def planner(self) -> Soft:
        return "maxent"
