"""Gymnasium environments, stepped from Python with one call for all their copies' actions."""
