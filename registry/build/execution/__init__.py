"""Where tasks run: runners, task results, remote workers and job arrays."""
