"""Learning from demonstrations. None of these methods ever sees a reward."""
