"""What an operator does to stored state: reads in read-only runs, writes in maintenance runs."""
