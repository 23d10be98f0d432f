"""The local stack: the real handlers on SQLite, or on moto under `plugstate dev --aws-port`."""
