"""A program written against a release keeps working. CONTRIBUTING.md has the rules."""
