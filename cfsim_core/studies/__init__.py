"""Studies: validated grids of settings, their files, and the papers' complete studies."""
