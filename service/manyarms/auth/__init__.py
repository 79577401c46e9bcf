"""Keys, sign-ins, and what holds a public key in check."""
