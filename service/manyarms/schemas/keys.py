"""API keys and their roles."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, HttpUrl, model_validator

from manyarms.client.arguments import Role
from manyarms.model import Model, examples
from manyarms.schemas.fields import Key, NewName, check_unpadded


def _check_some(patterns: list[str]) -> list[str]:
    if not patterns:
        raise ValueError("Give at least one pattern, or leave it out for a key that reaches all")
    return patterns


def _as_browsers_send_it(origin: str) -> str:
    url = HttpUrl(origin)
    if url.path != "/" or url.query or url.fragment or url.username or "*" in origin:
        raise ValueError("An origin is a scheme and one host, such as https://shop.example")
    return str(url).removesuffix("/")


Origin = Annotated[str, Field(max_length=512), AfterValidator(_as_browsers_send_it)]
Pattern = Annotated[Key, AfterValidator(check_unpadded)]
Scope = Annotated[list[Pattern], Field(max_length=100, fail_fast=True), AfterValidator(_check_some)]


class NewKey(Model):
    model_config = examples(
        {"name": "shop", "role": "browser", "origins": ["https://shop.example"]}
    )

    name: Annotated[NewName, AfterValidator(check_unpadded)]
    role: Role
    origins: Annotated[list[Origin], Field(max_length=1000, fail_fast=True)] = Field(default=[])
    """The sites from which a browser key works."""
    experiments: Scope | None = None
    """Limits it to the experiments that match one of these, such as `headline-*`."""

    @model_validator(mode="after")
    def _check_origins(self) -> Self:
        if self.role == "browser" and not self.origins:
            raise ValueError("A browser key needs `origins`, the sites from which it works")
        if self.role != "browser" and self.origins:
            raise ValueError("Only a browser key is bound to `origins`")
        return self
