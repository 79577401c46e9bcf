"""Erasing a user."""

from manyarms.api.routing import Call, allow, new_router
from manyarms.auth.access import ADMINS
from manyarms.maintenance.erasure import erase
from manyarms.schemas.fields import Identifier

router = new_router("users")


@router.delete("/users/{user_id:path}", status_code=204, **allow(ADMINS))
async def erase_user(call: Call, user_id: Identifier) -> None:
    """Blanks the user's id, context and event ids in every experiment, and keeps the totals.

    An unknown user is no error, so this is safe to repeat.
    """
    await erase(call.engine, user_id)
