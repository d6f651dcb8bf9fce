"""Speed, memory and accuracy compared with other libraries. Run one with `python -m benchmarks.NAME`."""

import os

# Set before numpy is imported, so that every comparison is single-threaded.
os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))
