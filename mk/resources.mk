# The resource test's long mode. CONTRIBUTING.md describes it.

RESOURCE_STEPS ?= 10000

.PHONY: soak-resources

soak: soak-resources

soak-resources: $(INSTALLED) typescript/node_modules/.package-lock.json
	SOAK_STEPS=$(RESOURCE_STEPS) SOAK_SEED=$(SEED) $(BIN)/pytest -q -s -p no:logging tests/resources/soak.py
