"""Rewards and sightings: finding their decision, and counting each once."""
