#!/usr/bin/env bash
# Builds the plugin, and installs, enables and starts it in the node at EMQX_HOME, in place of any
# version that is there. Starts the node if it is not running. PROFILE=dev builds faster.
set -euo pipefail
emqx=$(realpath "${EMQX_HOME:?set EMQX_HOME to an EMQX 6.3 installation}")/bin/emqx
cd "$(dirname "$0")/.."
name=emqx_agent-$(script/version.sh)

# `emqx ctl` reports a failure only in its output.
plugins() {
    local output
    output=$("$emqx" ctl plugins "$@")
    if [[ $output == *not_ok* ]]; then
        echo "$output" >&2
        exit 1
    fi
}

# Prints an Erlang string that the node computes.
evaluate() {
    "$emqx" eval "$1" | tr -d '"'
}

make plugin-emqx_agent
"$emqx" ping >/dev/null 2>&1 || "$emqx" start

folder=$(evaluate 'filename:absname(emqx_plugins_fs:install_dir())')
for installed in "$folder"/emqx_agent-*/; do
    [[ -d $installed ]] || continue
    for action in stop disable uninstall; do
        plugins "$action" "$(basename "$installed")"
    done
done

mkdir -p "$folder"
cp "_build/plugins/$name.tar.gz" "$folder"
for action in install enable start; do
    plugins "$action" "$name"
done
echo "$name is running."
