"""Driving one algorithm: its inputs, progress, checkpoints and results."""
