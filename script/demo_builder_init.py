#!/usr/bin/env python3
"""Sets up the Pipeline Builder demo. `--help` lists the environment variables."""

from demos.builder import BUILDER

if __name__ == "__main__":
    BUILDER.run_as_script()
