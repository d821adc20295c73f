"""Spaces, networks, distributions, normalisers, policies, storage and errors.

Nothing is imported here, so that the modules which need no JAX load without it.
"""
