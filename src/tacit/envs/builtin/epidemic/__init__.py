"""Lockdown against an epidemic (Colas et al. 2021). Its model and its costs can be replaced."""

from tacit.envs.builtin.epidemic.lockdown import Cost, Deaths, Epidemic, GDPLoss, Model, Period
from tacit.envs.builtin.epidemic.regions import Region, read_regions
from tacit.envs.builtin.epidemic.seirah import SEIRAH, epidemic

__all__ = ["Cost", "Deaths", "Epidemic", "GDPLoss", "Model", "Period"]
__all__ += ["SEIRAH", "Region", "epidemic", "read_regions"]
