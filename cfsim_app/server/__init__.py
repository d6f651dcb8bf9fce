"""The server: its start, a workshop's access control, and the admission of jobs."""
