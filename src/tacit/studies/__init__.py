"""Experiments as graphs of cached stages, which run on local processes or on a Ray cluster."""

from tacit.core.settings import setting
from tacit.studies.plan import Plan, Study
from tacit.studies.stage import Stage
from tacit.studies.stages import training

__all__ = ["Plan", "Stage", "Study", "setting", "training"]
