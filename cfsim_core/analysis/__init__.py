"""Real data: average, conditional and group effects, and a plasmode ranking of methods."""
