SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.NOTPARALLEL:

# release: optimised, for glibc 2.28 and later. dev: a quick debug build for this machine.
PROFILE ?= release
ifdef VERSION
export EMQX_AGENT_VERSION := $(VERSION)
endif

export PATH := $(CURDIR)/.tools/bin:$(PATH)
export REBAR_COLOR := none
VENV := $(CURDIR)/.tools/venv/bin
LOGS := _build/logs

.PHONY: plugin-emqx_agent run test lint plugins/emqx_agent-ct bench soak test-live release clean

# Writes _build/plugins/emqx_agent-<version>.tar.gz and .sha256.
plugin-emqx_agent:
	script/setup.sh compiler erlang
	PROFILE=$(PROFILE) script/build_nif.sh
	rebar3 compile
	script/package.sh

run:
	script/setup.sh compiler
	cargo build --release -p emqx-agent
	target/release/emqx-agent serve --data _build/run --example

# One cargo build serves the Rust tests, the package and the standalone binary.
test: export CARGO_SCOPE := --workspace --lib --bins --tests
test: lint
	script/setup.sh servers browser
	mkdir -p $(LOGS)
	cargo test --workspace 2>&1 | tee $(LOGS)/rust.log
	$(MAKE) plugins/emqx_agent-ct 2>&1 | tee $(LOGS)/common_test.log
	$(VENV)/pytest test/e2e | tee $(LOGS)/black_box.log
	@script/count_tests.sh $(LOGS)

# Clippy sees our own crates as a release build does, which has errors of its own: optimised, not
# incremental, and without debug assertions. It generates no code, and checks no dependency again.
lint:
	script/setup.sh compiler erlang python linters
	cargo fmt --all --check
	CARGO_INCREMENTAL=0 cargo clippy --workspace --all-targets -- -D warnings -C opt-level=3
	rebar3 do xref, dialyzer
	$(VENV)/ruff check
	$(VENV)/ruff format --check
	$(VENV)/mypy
	npm --prefix ui run --silent lint
	shellcheck .ci/run script/*.sh

plugins/emqx_agent-ct:
	$(MAKE) plugin-emqx_agent PROFILE=dev
	$(if $(EMQX_HOME),,@echo "EMQX_HOME is not set: Common Test runs against stand-ins, not a real node.")
	$(if $(OPENAI_API_KEY),script/setup.sh python servers && cargo build $(or $(CARGO_SCOPE),-p emqx-agent))
	rebar3 ct

bench soak: release
	cd test && $(VENV)/python -m $@

# Real models: local ones, which need micromamba and a download, and OpenAI if its key is set.
test-live:
	script/setup.sh compiler python models speech
	cargo build -p emqx-agent
	$(VENV)/pytest test/live

# The optimised builds that `bench` and `soak` run.
release:
	script/setup.sh compiler python servers
	cargo build --release -p emqx-agent
	$(if $(EMQX_HOME),$(MAKE) plugin-emqx_agent PROFILE=release)

clean:
	rm -rf _build priv/native target
