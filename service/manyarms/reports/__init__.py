"""What the service tells of its experiments. It is all worked out beside the writer."""

from typing import Any

Row = dict[str, Any]
"""In the shape of one of the client's answers. With thousands of arms, models would be too slow."""
