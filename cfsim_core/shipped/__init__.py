"""Results that come with cfsim, so that lessons and the paper check open at once."""
