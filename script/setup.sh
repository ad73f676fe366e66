#!/usr/bin/env bash
# Installs what is missing of the named parts on Debian or Ubuntu: system packages through apt, as
# root or with sudo, and everything else under .tools/.
#
#   script/setup.sh [compiler] [erlang] [python] [zig] [servers] [speech] [models] [browser] [linters]
set -euo pipefail
cd "$(dirname "$0")/.."
tools=$PWD/.tools
mkdir -p "$tools/bin"
PATH=$tools/bin:$PATH

has() {
    command -v "$1" >/dev/null
}

apt_install() {
    local missing=() sudo=() package
    for package; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || sudo=(sudo)
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}

# Makes .tools/NAME from pip's arguments, again whenever STAMP changes.
venv() {
    local folder=$tools/$1 stamp=$2
    shift 2
    [[ -f $folder/stamp && $(<"$folder/stamp") == "$stamp" ]] && return
    python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
    python3 -m venv --clear "$folder"
    "$folder/bin/pip" install --quiet --disable-pip-version-check "$@"
    echo "$stamp" >"$folder/stamp"
}

otp_release() {
    erl -noshell -eval 'io:put_chars(erlang:system_info(otp_release)), halt().' 2>/dev/null || true
}

# The distribution's rebar3 does not load on a newer OTP, but its source package builds there, and
# includes its dependencies. apt gets lists of its own, so the system's sources stay as they are.
build_rebar3() (
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    apt_install dpkg-dev
    cd "$work"
    mkdir -p sources lists/partial cache
    shopt -s nullglob
    for file in /etc/apt/sources.lis[t] /etc/apt/sources.list.d/*.{list,sources}; do
        sed -E 's/^deb /deb-src /; s/^Types:.*/Types: deb-src/' "$file" >"sources/${file##*/}"
    done
    apt=(apt-get -qq -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$work/sources"
        -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache")
    # Third-party repositories often have no sources; the next command fails if those are needed.
    "${apt[@]}" update 2>/dev/null || true
    "${apt[@]}" source rebar3
    cd rebar3-*/
    find . -name rebar.config -exec sed -i 's/warnings_as_errors/debug_info/' {} +
    HOME=$work ./bootstrap >"$work/log" 2>&1 || { cat "$work/log" && exit 1; }
    install rebar3 "$tools/bin/rebar3"
)

has_node() {
    has npm && node -e 'process.exit(parseInt(process.versions.node) < 18 ? 1 : 0)' 2>/dev/null
}

# Building the Rust sources also bundles the pages, which takes Node.js.
setup_compiler() {
    has cc || apt_install build-essential
    has_node || apt_install nodejs npm
    if ! has_node && has micromamba; then
        micromamba create --quiet --yes --prefix "$tools/node" --channel conda-forge nodejs=22
        ln -sf "$tools"/node/bin/{node,npm,npx} "$tools/bin"
    fi
    has_node || { echo "The pages need Node.js 18 or later, with npm." >&2 && exit 1; }
}

# EMQX 6.3 runs OTP 28, which also loads what the distribution's older compiler makes.
setup_erlang() {
    if [[ $(otp_release) != 28 ]] && has micromamba; then
        micromamba create --quiet --yes --prefix "$tools/otp" --channel conda-forge erlang=28
        ln -sf "$tools"/otp/bin/{erl,erlc,escript,epmd} "$tools/bin"
    fi
    if [[ $(otp_release) != 28 ]]; then
        apt_install erlang-{base,common-test,dev,dialyzer,inets,mnesia,ssl} rebar3
    elif ! rebar3 version >/dev/null 2>&1; then
        build_rebar3
    fi
}

setup_python() {
    venv venv "$(sha256sum <test/requirements.txt)" --requirement test/requirements.txt
}

setup_zig() {
    local packages=(cargo-zigbuild==0.24.1 ziglang==0.17.1)
    venv zig "${packages[*]}" "${packages[@]}"
}

setup_servers() {
    compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || apt_install postgresql
    apt_install pgbouncer curl mosquitto-clients
}

setup_speech() {
    has espeak-ng || apt_install espeak-ng
    if [[ ! -x $tools/whisper/bin/whisper-server ]] && has micromamba; then
        micromamba create --quiet --yes --prefix "$tools/whisper" --channel conda-forge whisper.cpp
    fi
}

setup_models() {
    "$tools/venv/bin/pip" install --quiet --disable-pip-version-check --requirement test/live/models.requirements.txt
    [[ -x $tools/llama/bin/llama-server ]] ||
        micromamba create --quiet --yes --prefix "$tools/llama" --channel conda-forge 'llama.cpp=*=cpu*'
}

setup_browser() {
    has chromium || apt_install chromium
}

setup_linters() {
    [[ ui/node_modules/.package-lock.json -nt ui/package-lock.json ]] ||
        npm --prefix ui ci --ignore-scripts --no-audit --silent
    has shellcheck || apt_install shellcheck
    cargo clippy --version >/dev/null 2>&1 || rustup component add clippy
    cargo fmt --version >/dev/null 2>&1 || rustup component add rustfmt
}

for part; do
    "setup_$part"
done
