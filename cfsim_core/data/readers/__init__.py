"""One parser per file format, and the child process that runs them."""
