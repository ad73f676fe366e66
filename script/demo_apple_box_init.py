#!/usr/bin/env python3
"""Sets up the Apple Box Conveyor demo. `--help` lists the environment variables."""

from demos.apple_box import APPLE_BOX

if __name__ == "__main__":
    APPLE_BOX.run_as_script()
