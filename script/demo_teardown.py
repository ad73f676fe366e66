#!/usr/bin/env python3
"""Removes what the two demos' scripts made, and nothing else."""

from demos.command import DEFAULTS, run
from demos.teardown import tear_down

if __name__ == "__main__":
    run(__doc__, tear_down, {name: it for name, it in DEFAULTS.items() if name.startswith("EMQX")})
