"""A workshop's authentication, for all that Streamlit serves: pages, WebSockets, uploads and downloads."""

from functools import partial
from importlib.resources import files
from urllib.parse import urlencode

import jinja2
from cachetools import TTLCache
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose
from streamlit.proto.BackMsg_pb2 import BackMsg

from cfsim_app.server.workshop import COOKIE, DAY_SECONDS, Workshop

MAX_FAILED_ATTEMPTS = 10  # per IP address, before a one-minute lockout
_FORM_TEMPLATE = jinja2.Template(files(__package__).joinpath("join.html").read_text("utf-8"), autoescape=True)
# Streamlit only hides the buttons for these. They would empty its caches for everyone, and describe the checkout.
_BLOCKED_MESSAGE_TYPES = ("clear_cache", "load_git_info", "set_run_on_save")
_UPLOAD_ENDPOINT = "/_stcore/upload_file"
_UPLOADS_DISABLED_MESSAGE = (
    "Uploads are off. The instructor can turn them on with --certificate and --key, or --allow-uploads."
)


class JoinCodeMiddleware:
    def __init__(self, app: ASGIApp, workshop: Workshop) -> None:
        self._app, self._workshop = app, workshop
        self._failed_attempts: TTLCache[str, int] = TTLCache(10_000, ttl=60)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not self._workshop.allows_uploads and _UPLOAD_ENDPOINT in scope.get("path", ""):
            await PlainTextResponse(_UPLOADS_DISABLED_MESSAGE, 403)(scope, receive, send)
        elif scope["type"] == "lifespan" or self._workshop.identify_client(HTTPConnection(scope).cookies.get(COOKIE)):
            await self._app(
                scope, partial(_receive_allowed_message, receive) if scope["type"] == "websocket" else receive, send
            )
        elif scope["type"] == "websocket":
            await WebSocketClose(1008)(scope, receive, send)
        else:
            await self._build_join_response(HTTPConnection(scope))(scope, receive, send)

    def _build_join_response(self, request: HTTPConnection) -> Response:
        """Build the form or the redirect. Both preserve the query parameters of the requested link."""
        settings = [(name, value) for name, value in request.query_params.multi_items() if name != "code"]
        client, code = request.client.host if request.client else "", request.query_params.get("code")

        def render_form(status: int, problem: str = "") -> Response:
            return HTMLResponse(
                _FORM_TEMPLATE.render(settings=settings, problem=problem), status, {"Cache-Control": "no-store"}
            )

        if code is None:
            return render_form(403)
        if self._failed_attempts.get(client, 0) >= MAX_FAILED_ATTEMPTS:
            return render_form(429, "Too many wrong codes. Try again in a minute.")
        if not self._workshop.matches_code(code):
            self._failed_attempts[client] = self._failed_attempts.get(client, 0) + 1
            return render_form(403, "That is not the code.")
        redirect = RedirectResponse(f"?{urlencode(settings)}", 303)
        redirect.set_cookie(
            COOKIE,
            self._workshop.create_session_token(),
            DAY_SECONDS,
            secure=self._workshop.uses_tls,
            httponly=True,
            samesite="lax",
        )
        return redirect


async def _receive_allowed_message(receive: Receive) -> Message:
    while True:
        message = await receive()
        if BackMsg.FromString(message.get("bytes") or b"").WhichOneof("type") not in _BLOCKED_MESSAGE_TYPES:
            return message
