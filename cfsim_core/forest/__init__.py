"""The tree kernel shared by the regression forest and the honest forests."""
