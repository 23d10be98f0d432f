"""The commands' options and help.

A command imports its operation inside its function. Operations load pydantic, which would make
`--help` three times slower, and would load before the signal handlers are installed.
"""
