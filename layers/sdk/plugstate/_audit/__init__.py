"""Comparing what the plugs' providers list with what the records hold."""
