# The checks that need more than `make install`, or minutes. CONTRIBUTING.md describes them.

MINISTACK_ENV := .tools/ministack
STEPS ?= 100000
SEED ?= 1

.PHONY: test-slow soak soak-records lock-ministack

# tests/deploy needs a build and tests/typescript needs Node, so each has a target of its own.
test-slow: $(MINISTACK_ENV)/installed
	$(BIN)/pytest -q -n auto -m slow --ignore tests/deploy --ignore tests/typescript

# Another file adds its own long run with a line `soak: TARGET`.
soak: soak-records

# Without its logging plugin, pytest does not keep every log record of a long run in memory.
soak-records: $(INSTALLED)
	SOAK_STEPS=$(STEPS) SOAK_SEED=$(SEED) $(BIN)/pytest -q -s -p no:logging tests/proof/soak.py

$(MINISTACK_ENV)/installed: requirements/ministack.txt | $(INSTALLED)
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(MINISTACK_ENV)
	$(BIN)/uv pip install --quiet --python $(MINISTACK_ENV)/bin/python -r $<
	touch $@

lock-ministack: $(INSTALLED)
	$(LOCK) requirements/ministack.in -o requirements/ministack.txt
