"""Statistical checks of the chosen columns. Each refuses only what the data themselves show to be wrong."""
