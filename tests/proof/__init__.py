"""What plugstate promises, held under faults. CONTRIBUTING.md is the overview."""
