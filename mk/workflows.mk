# GitHub Actions workflows: the project's own, and those that docs/ci.md prints.

ACTIONLINT_ENV := .tools/actionlint

.PHONY: lint-workflows

# actionlint hands each `run:` step to shellcheck.
lint-workflows: $(ACTIONLINT_ENV)/installed $(INSTALLED)
	rm -rf .tools/workflows
	$(BIN)/python -m tests.clients.recipe .tools/workflows
	$(ACTIONLINT_ENV)/bin/actionlint -shellcheck $(ACTIONLINT_ENV)/bin/shellcheck \
		.github/workflows/*.yml .tools/workflows/*.yml
	$(ACTIONLINT_ENV)/bin/shellcheck .ci/run

$(ACTIONLINT_ENV)/installed:
	$(call from-conda-forge,actionlint=1.7 shellcheck)
