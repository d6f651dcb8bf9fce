"""Running work: jobs, tasks and workers."""
