"""How fast the service is, beside a bare ASGI app on the same machine in the same run."""
