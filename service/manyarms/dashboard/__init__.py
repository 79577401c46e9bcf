"""The dashboard: a static page whose scripts call the public API, and the routes to sign in."""

from manyarms.dashboard import files, signing_in

ROUTERS = (files.router, signing_in.router)
