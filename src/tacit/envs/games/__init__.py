"""Games for two players, their partners, and a seat at either as an ordinary environment."""
