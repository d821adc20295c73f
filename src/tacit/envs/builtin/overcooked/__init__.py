"""Overcooked, by the rules under which Carroll et al. (2019) recorded people's play."""

from tacit.envs.builtin.overcooked.cooking import Overcooked as Overcooked
