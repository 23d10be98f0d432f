"""`plugstate audit`: the reads and waits around `plugstate._audit`'s rules, and the report."""
