"""How far `manyarms replay`, and earnings with context, can be trusted."""
