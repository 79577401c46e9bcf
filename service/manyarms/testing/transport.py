"""An httpx transport into an app that runs on another thread's event loop."""

import asyncio
from concurrent.futures import Future

import httpx
from starlette.types import ASGIApp


class InProcessTransport(httpx.BaseTransport, httpx.AsyncBaseTransport):
    """For `httpx.Client` and `httpx.AsyncClient` alike."""

    def __init__(self, app: ASGIApp, loop: asyncio.AbstractEventLoop) -> None:
        self._transport = httpx.ASGITransport(app, raise_app_exceptions=False)
        self._loop = loop

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        request.read()
        return self._send(request).result()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        await request.aread()
        return await asyncio.wrap_future(self._send(request))

    def _send(self, request: httpx.Request) -> Future[httpx.Response]:
        async def exchange() -> httpx.Response:
            response = await self._transport.handle_async_request(request)
            body = b"".join([chunk async for chunk in response.aiter_raw()])
            stream = httpx.ByteStream(body)
            return httpx.Response(response.status_code, headers=response.headers, stream=stream)

        return asyncio.run_coroutine_threadsafe(exchange(), self._loop)
