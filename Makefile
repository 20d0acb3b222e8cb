# Empty, the first Python 3.11 or newer that can be found.
PYTHON ?=
MAKE_VENV := PYTHON="$(PYTHON)" scripts/make-venv
PREFIX ?= $(HOME)/.local
EXTRAS ?=
VENV := .venv
BIN := $(VENV)/bin
PYTEST := scripts/offline --own-tmp $(BIN)/pytest --dist loadgroup
# On two cores, a live test works about two thirds of the time. Most others only wait.
LIVE := $(PYTEST) -n 3 -m live
# In the virtual environment, so that whoever may run the Python tools may run these too.
JS_TOOLS := @biomejs/biome@2.6.12 typescript@5.9.3 @types/node@20.19.43 @agentclientprotocol/sdk@2.14.0 zod@4.1.12
JS_BIN := $(VENV)/js/node_modules/.bin
MAIN := claude codex grok opencode
OTHERS := copilot qwen kilo pi

.PHONY: install uninstall demo test quick lint matrix canary chaos bench harnesses

install:
	$(MAKE_VENV) "$(PREFIX)/share/ax"
	"$(PREFIX)/share/ax/bin/pip" install --quiet --disable-pip-version-check '.$(if $(EXTRAS),[$(EXTRAS)])'
	mkdir -p "$(PREFIX)/bin"
	ln -sf "$(PREFIX)/share/ax/bin/ax" "$(PREFIX)/bin/ax"
	@case ":$$PATH:" in *":$(PREFIX)/bin:"*) echo 'Installed. Try: ax demo';; \
	  *) echo 'Installed. Add this line to your shell profile: export PATH="$(PREFIX)/bin:$$PATH"';; esac

uninstall:
	rm -rf "$(PREFIX)/share/ax" "$(PREFIX)/bin/ax"

demo: $(VENV)/product
	@$(BIN)/ax demo

test: harnesses .cache/wheels quick
	$(PYTEST) -n 3 -m "live or slow"

quick: lint
	node --test tests/js/*.test.mjs
	$(PYTEST) -n 4 -m "not live and not slow"

lint: $(VENV)/tools $(VENV)/js/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(JS_BIN)/biome check --error-on-warnings
	$(JS_BIN)/tsc

matrix: $(VENV)/tools harnesses
	AX_TEST_WITH="$(MAIN) $(OTHERS)" $(LIVE) tests/live/test_waking.py -k asks_every_other
	AX_TEST_WITH="$(OTHERS)" $(LIVE) tests/live -k "not asks_every_other"
	AX_TEST_WITH="grok gemini" $(LIVE) tests/live/test_headless.py tests/live/test_acp.py

canary: $(VENV)/tools
	rm -rf .cache/canary
	scripts/install-harnesses .cache/canary latest
	AX_TEST_HARNESSES="$(CURDIR)/.cache/canary" AX_TEST_WITH="$(MAIN) $(OTHERS)" \
	  $(LIVE) tests/live/test_waking.py tests/live/test_sessions.py -k "not asks_every_other"

chaos: $(VENV)/tools
	scripts/offline $(BIN)/python -m tests.chaos $(ARGS)

bench: $(VENV)/tools harnesses .cache/hcom
	scripts/offline $(BIN)/python -m bench $(ARGS)

# Without npm, the live tests say that they are skipped.
harnesses:
	@if command -v npm >/dev/null; then $(MAKE) --no-print-directory .cache/harnesses/installed; fi

.cache/harnesses/installed: scripts/install-harnesses
	scripts/install-harnesses .cache/harnesses

# For the tests that install AX, which have no network.
.cache/wheels: pyproject.toml | $(VENV)/tools
	rm -rf $@
	$(BIN)/pip wheel --quiet --disable-pip-version-check --wheel-dir $@ . hatchling
	rm $@/ax_exchange-*

.cache/hcom:
	$(MAKE_VENV) $@.new
	$@.new/bin/pip install --quiet --disable-pip-version-check hcom==0.7.31
	mv $@.new $@

$(VENV)/product: pyproject.toml
	$(MAKE_VENV) $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/tools: $(VENV)/product examples/pi/pyproject.toml
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --editable examples/pi
	touch $@

$(VENV)/js/installed: Makefile | $(VENV)/product
	@command -v npm >/dev/null || { echo 'The checks of the JavaScript need Node 20 or newer, with npm.'; exit 1; }
	mkdir -p $(@D)
	npm install --ignore-scripts --no-package-lock --no-audit --no-fund --loglevel error --prefix $(@D) $(JS_TOOLS)
	touch $@
