#!/usr/bin/env bash
# Builds the native library into priv/native, named by its architecture and a hash of its content.
#
#   PROFILE=release  for glibc 2.28 and later, for each of ARCHITECTURES (default: this machine's)
#   PROFILE=dev      a debug build for this machine, of the cargo packages in CARGO_SCOPE
set -euo pipefail
cd "$(dirname "$0")/.."
target=${CARGO_TARGET_DIR:-target}
glibc=2.28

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

# Fails if a library needs a symbol of a newer glibc than promised.
check_glibc() {
    local newest
    newest=$(readelf --version-info "$1" | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -1)
    if ! printf '%s\n' "$newest" "GLIBC_$glibc" | sort -CV; then
        echo "$1 needs $newest, and must load on glibc $glibc" >&2
        exit 1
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
        PATH=$PWD/.tools/zig/bin:$PATH cargo zigbuild --release -p emqx-agent-nif --target "$triple.$glibc"
        library=$target/$triple/release/libemqx_agent_nif.so
        check_glibc "$library"
        place "$architecture" "$library"
    done
    ;;
*)
    echo "PROFILE must be release or dev, not '$PROFILE'" >&2
    exit 2
    ;;
esac
