#!/usr/bin/env bash
# Builds the native library into priv/native, named by its architecture and a hash of its content.
#
#   PROFILE=release  for glibc 2.28 and later, for each of ARCHITECTURES (default: this machine's)
#   PROFILE=dev      a debug build for this machine, of the cargo packages in CARGO_SCOPE
set -euo pipefail
cd "$(dirname "$0")/.."
target=${CARGO_TARGET_DIR:-target}

place() {
    local architecture=$1 library=$2 hash
    hash=$(sha256sum "$library" | cut -c1-16)
    # Debug symbols would make up most of the package.
    if [[ $PROFILE == dev ]]; then
        strip -o "priv/native/emqx_agent_nif-$architecture-$hash.so" "$library"
    else
        cp "$library" "priv/native/emqx_agent_nif-$architecture-$hash.so"
    fi
}

rm -rf priv/native
mkdir -p priv/native
case $PROFILE in
dev)
    read -ra scope <<<"${CARGO_SCOPE:--p emqx-agent-nif}"
    cargo build "${scope[@]}"
    place "$(uname -m)" "$target/debug/libemqx_agent_nif.so"
    ;;
release)
    script/setup.sh zig
    for architecture in ${ARCHITECTURES:-$(uname -m)}; do
        triple=$architecture-unknown-linux-gnu
        PATH=$PWD/.tools/zig/bin:$PATH cargo zigbuild --release -p emqx-agent-nif --target "$triple.2.28"
        place "$architecture" "$target/$triple/release/libemqx_agent_nif.so"
    done
    ;;
*)
    echo "PROFILE must be release or dev, not '$PROFILE'" >&2
    exit 2
    ;;
esac
