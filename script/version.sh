#!/usr/bin/env bash
# Prints the plugin's version: EMQX_AGENT_VERSION, or else the workspace's.
set -euo pipefail
echo "${EMQX_AGENT_VERSION:-$(sed -n 's/^version = "\(.*\)"$/\1/p' "$(dirname "$0")/../Cargo.toml")}"
