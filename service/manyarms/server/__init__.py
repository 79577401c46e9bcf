"""The process: its socket, its workers, uvicorn, and the wiring of the app."""
