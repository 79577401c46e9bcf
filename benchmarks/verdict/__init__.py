"""How far the verdict and its intervals can be trusted."""
