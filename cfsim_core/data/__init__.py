"""Reading, validating and encoding data files.

Import from the submodules. This module imports nothing, so that listing the designs does not load pandas.
"""
