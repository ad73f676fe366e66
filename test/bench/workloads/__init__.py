"""Importing a module registers its workloads."""

from bench.workload import WORKLOADS
from bench.workloads import devices, models, steps, tools, triggers

__all__ = ["WORKLOADS", "devices", "models", "steps", "tools", "triggers"]
