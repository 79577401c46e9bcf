"""Webhooks: noticing what nobody has asked about, and delivering what has been announced."""
