#!/bin/sh
# One session's whole life and then a leak, on a local stack in a folder that is removed afterwards.
set -eu
cd "$(dirname "$0")"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PLUGSTATE_URL PLUGSTATE_RUN_TOKEN
export PLUGSTATE_DATA="$scratch/state" BRANCH_PROVIDER_HOME="$scratch/provider"

step() { printf '\n# %s\n' "$1"; }
show() { printf '$ %s\n' "$*"; "$@"; }
branches() { echo "branches at the provider: $(ls "$BRANCH_PROVIDER_HOME/branches" | wc -l | tr -d ' ')"; }

step "The first run creates a branch, and records the id that the provider picked."
show plugstate run --session demo -f blaise.v1.yml -- python agent.py
branches

step "The second run reuses it."
show plugstate run --session demo -f blaise.v1.yml -- python agent.py
show plugstate orphans show demo db

step "Version 2 of the plug stores another shape. Its first run migrates the record."
show plugstate run --session demo -- python agent.py
show plugstate orphans show demo db
branches

step "Teardown deletes the branch, and then its record."
show plugstate teardown --session demo
branches
show plugstate sessions show demo

step "Two more sessions. In the second, the provider makes a branch but its reply times out."
show plugstate run --session pr-1 -- true
show env BRANCH_PROVIDER_TIMES_OUT=1 plugstate run --session pr-2 -f blaise.v1.yml -- true || :
branches

step "Version 1 does not announce its creates, so nothing knows of that branch. An audit finds it."
status=0
show plugstate audit || status=$?
[ "$status" = 1 ] # It has a finding.
