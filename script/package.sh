#!/usr/bin/env bash
# Packs the compiled application and priv/ as _build/plugins/emqx_agent-<version>.tar.gz.
set -euo pipefail
cd "$(dirname "$0")/.."
version=$(script/version.sh)
name=emqx_agent-$version

# EMQX allows few characters in a package's name, and trims final letters with the suffix.
if [[ ! $version =~ ^[0-9A-Za-z._-]*[0-9]$ ]]; then
    echo "the version '$version' must end with a digit, and hold only letters, digits and ._-" >&2
    exit 2
fi

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$stage/$name/$name" _build/plugins
cp -r _build/default/lib/emqx_agent/ebin priv "$stage/$name/$name"
cp README.md LICENSE "$stage/$name"

# with_config_schema is 1, which asks the dashboard for a form. With `true`, EMQX would also check
# every configuration against the schema, and refuse one that leaves out a section, as that of
# 1.0.0 does. The plugin checks its settings itself.
cat >"$stage/$name/release.json" <<JSON
{
  "name": "emqx_agent",
  "rel_vsn": "$version",
  "rel_apps": ["$name"],
  "description": "MQTT Agent: pipelines, tools and model sessions inside EMQX",
  "functionality": ["AI agents", "Pipelines"],
  "compatibility": {"emqx": "~> 6.3"},
  "built_on_otp_release": "$(erl -noshell -eval 'io:put_chars(erlang:system_info(otp_release)), halt().')",
  "metadata_vsn": "0.2.0",
  "with_config_schema": 1,
  "index": "/ui"
}
JSON

tar -C "$stage" --owner=0 --group=0 --sort=name -czf "_build/plugins/$name.tar.gz" "$name"
printf %s "$(sha256sum "_build/plugins/$name.tar.gz" | cut -d' ' -f1)" >"_build/plugins/$name.sha256"
echo "_build/plugins/$name.tar.gz"
