"""Inferring the reward that demonstrations pursue, within one task and across related ones."""
