"""The algorithm protocol, the one training loop, and the learners that are given a reward."""
