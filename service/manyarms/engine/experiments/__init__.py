"""Experiments: their settings, what the writer keeps of them, and how they are changed."""
