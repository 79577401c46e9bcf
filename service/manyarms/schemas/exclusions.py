"""Rules that take decisions out of every figure."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from manyarms.model import Model, examples
from manyarms.schemas.fields import Identifier, Moment

MAX_EXCLUSIONS = 200
MAX_EXCLUDED_USERS = 10_000


class NewExclusion(Model):
    """It takes out the decisions that match all the given fields, with their rewards."""

    model_config = examples({"user_ids": ["u1"], "reason": "Our own tests"})

    start: Moment | None = Field(default=None, alias="from")
    to: Moment | None = None
    user_ids: (
        Annotated[
            list[Identifier], Field(min_length=1, max_length=MAX_EXCLUDED_USERS, fail_fast=True)
        ]
        | None
    ) = None
    reason: Annotated[str, Field(max_length=1000, pattern=r"^[^\x00]*$")] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.start or self.to or self.user_ids):
            raise ValueError("Give `from`, `to` or `user_ids`. To discard everything, reset")
        if self.start and self.to and self.start >= self.to:
            raise ValueError("`from` should be before `to`")
        return self
