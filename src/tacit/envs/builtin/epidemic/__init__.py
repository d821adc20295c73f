"""Lockdown against an epidemic (Colas et al. 2021). Its model and its costs can be replaced."""

from tacit.envs.builtin.epidemic.costs import Cost, Deaths, GDPLoss, Period
from tacit.envs.builtin.epidemic.lockdown import Epidemic, epidemic
from tacit.envs.builtin.epidemic.model import Model
from tacit.envs.builtin.epidemic.regions import Region, read_regions
from tacit.envs.builtin.epidemic.seirah import SEIRAH

__all__ = [
    "SEIRAH",
    "Cost",
    "Deaths",
    "Epidemic",
    "GDPLoss",
    "Model",
    "Period",
    "Region",
    "epidemic",
    "read_regions",
]
