"""nginx in front of the replicas, and PgBouncer behind them."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import make_url

from benchmarks.rig.postgres import OWNER
from benchmarks.rig.processes import Server, free_port

NGINX_CONF = Path(__file__).parents[2] / "deploy" / "nginx.conf"


def find_program(name: str) -> str | None:
    """Debian puts servers where only root's PATH looks."""
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")


class Nginx(Server):
    """Runs the configuration that Compose does, with only its addresses and folder changed."""

    def __init__(self, folder: Path, replicas: Sequence[Server]) -> None:
        port = free_port()
        changes = {"listen 8000": f"listen 127.0.0.1:{port}", "/tmp/": f"{folder}/"}
        # Addresses need no looking up, which Debian's nginx is too old for.
        changes["resolver "] = "# resolver "
        for number, replica in enumerate(replicas, 1):
            changes[f"replica-{number}:8000 resolve"] = f"127.0.0.1:{replica.port}"
        text = NGINX_CONF.read_text()
        for old, new in changes.items():
            text = text.replace(old, new)
        path = folder / "nginx.conf"
        path.write_text(text)
        program = find_program("nginx") or "nginx"
        super().__init__(
            [program, "-c", str(path), "-e", "stderr", "-g", "daemon off;"], port, folder
        )


class PgBouncer(Server):
    """In transaction mode, and with a few connections that all its clients take turns on."""

    def __init__(self, folder: Path, database_url: str, connections: int = 2) -> None:
        port, target = free_port(), make_url(database_url)
        self.database_url = str(target.set(port=port))
        path = folder / "pgbouncer.ini"
        path.write_text(
            f"[databases]\n* = host={target.host} port={target.port} user={target.username}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = any\npool_mode = transaction\ndefault_pool_size = {connections}\n"
            "server_round_robin = 1\n"
        )
        user = ["--user", OWNER] if OWNER else []
        super().__init__([find_program("pgbouncer") or "pgbouncer", *user, str(path)], port, folder)
