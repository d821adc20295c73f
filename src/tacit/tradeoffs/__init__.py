"""Costs that compete: the Pareto front, and the policy for a given budget."""
