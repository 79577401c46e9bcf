"""The shapes of everything that crosses the HTTP interface."""
