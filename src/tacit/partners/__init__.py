"""Adapting to partners."""
