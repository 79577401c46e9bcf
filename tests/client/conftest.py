import asyncio
from contextlib import ExitStack

import pytest

import manyarms


class Awaiting:
    """Runs an AsyncClient's coroutines, so that one test serves both clients."""

    def __init__(self, client, runner):
        self._client, self._runner = client, runner

    def __getattr__(self, name):
        method = getattr(self._client, name)
        return lambda *args, **kwargs: self._runner.run(method(*args, **kwargs))


@pytest.fixture(params=["blocking", "async"])
def connect(request):
    with ExitStack() as cleanup:
        runner = cleanup.enter_context(asyncio.Runner())

        def new_client(*args, **options):
            if request.param == "blocking":
                return cleanup.enter_context(manyarms.Client(*args, **options))
            client = Awaiting(manyarms.AsyncClient(*args, **options), runner)
            cleanup.callback(client.aclose)
            return client

        yield new_client
