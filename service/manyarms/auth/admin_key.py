"""The key that the service is started with."""

import logging
import os
import secrets

from manyarms.config import Config
from manyarms.errors import StartupError
from manyarms.store import Database, SQLite

logger = logging.getLogger(__name__)


def admin_key(config: Config, database: Database) -> str:
    if config.admin_key and (given := config.admin_key.get_secret_value().strip()):
        return given
    if not isinstance(database, SQLite):
        raise StartupError(
            "PostgreSQL needs MANYARMS_ADMIN_KEY, the same for every replica. "
            "Make one with: openssl rand -hex 24"
        )
    path = database.path.with_name("manyarms.key")
    try:
        if not (key := path.read_text().strip() if path.exists() else ""):
            key = f"ma_admin_{secrets.token_hex(24)}"
            path.touch(mode=0o600)
            with path.open("w") as file:
                print(key, file=file, flush=True)
                os.fsync(file.fileno())
    except OSError as error:
        raise StartupError(f"Cannot use the admin key in {path}: {error.strerror}.") from None
    logger.info("The admin key is in %s", path)
    return key
