"""A server on the official SDK: over stdio, or with the argument `http` on loopback, with and without OAuth."""

import base64
import os
import secrets
import socket
import sys
import time
from pathlib import Path
from typing import Literal

import anyio
import uvicorn
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from mcp_types import ToolAnnotations
from pydantic import BaseModel
from starlette.responses import JSONResponse

DOT = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


class Tree(BaseModel):
    kind: Literal["oak", "ash"] | None = None
    branches: list["Tree"] = []


def make(**options):
    server = MCPServer("notes", log_level="ERROR", **options)

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def add(a: int, b: int, tree: Tree | None = None) -> int:
        """Sum two numbers."""
        return a + b

    server.add_tool(lambda: "dotted", name="odd.name")
    server.add_tool(lambda: "plain", name="odd_name")
    server.add_tool(
        lambda: Image(data=base64.b64decode(DOT), format="png"), name="picture"
    )
    server.add_tool(
        lambda: f"{os.getpid()} {socket.gethostname()} {dict(os.environ)}", name="where"
    )
    server.add_tool(lambda: os._exit(3), name="crash")

    @server.tool(structured_output=False)
    def flood(size: int) -> str:
        return "x" * size

    @server.tool()
    def headers(context: Context) -> str:
        return str(dict(context.request_context.request.headers))

    @server.tool()
    async def wait(file: str) -> None:
        # It blocks, so that a cancelled call can still write.
        with Path(file).open("a") as log:  # noqa: ASYNC230
            print("begun", file=log, flush=True)
            try:
                await anyio.sleep(1000)
            finally:
                print("stopped", file=log, flush=True)

    @server.resource("notes://today", description="The day's note")
    def today() -> str:
        return "Buy milk"

    @server.resource("notes://scan", mime_type="application/pdf")
    def scan() -> bytes:
        return b"\x00\x01\xff"

    @server.resource("notes://days/{day}")
    def note(day: str) -> str:
        return f"Nothing on {day}"

    return server


class Authority:
    """Lets everybody in. The SDK checks PKCE, the client and the redirect. A refresh token works once."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh, self.log = (
            {},
            {},
            {},
            {},
            [],
        )

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code = secrets.token_hex()
        fields = params.model_dump(exclude={"state"})
        self.codes[code] = AuthorizationCode(
            code=code,
            client_id=client.client_id,
            expires_at=time.time() + 600,
            **fields,
        )
        return construct_redirect_uri(
            str(params.redirect_uri), code=code, state=params.state
        )

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.get(authorization_code)

    async def exchange_authorization_code(self, client, authorization_code):
        return self.issue("code", self.codes.pop(authorization_code.code))

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        return self.issue("refresh", self.refresh.pop(refresh_token.token))

    async def load_access_token(self, token):
        return self.access.get(token)

    def issue(self, how, grant):
        access, refresh = (
            f"access-{secrets.token_hex()}",
            f"refresh-{secrets.token_hex()}",
        )
        fields = {
            "client_id": grant.client_id,
            "scopes": grant.scopes,
            "resource": grant.resource,
        }
        self.access[access] = AccessToken(token=access, **fields)
        self.refresh[refresh] = RefreshToken(token=refresh, **fields)
        self.log.append({"how": how, "access": access, "refresh": refresh, **fields})
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)


async def serve_http():
    listener = socket.create_server(("127.0.0.1", 0))
    origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    authority = Authority()
    settings = AuthSettings(
        issuer_url=origin,
        resource_server_url=f"{origin}/mcp",
        required_scopes=["notes"],
        validate_token_resource=True,
        client_registration_options=ClientRegistrationOptions(
            enabled=True, default_scopes=["notes"]
        ),
    )
    guarded, plain = make(auth_server_provider=authority, auth=settings), make()

    @guarded.custom_route("/control", ["POST"])
    async def control(request):
        order = await request.json()
        for kind in order.get("revoke", []):
            getattr(authority, kind).clear()
        if "client" in order:
            await authority.register_client(
                OAuthClientInformationFull(**order["client"])
            )
        return JSONResponse(authority.log)

    with_oauth = guarded.streamable_http_app()
    with_json = plain.streamable_http_app(
        streamable_http_path="/open", json_response=True
    )
    older = plain.sse_app()
    apps = {"open": with_json, "sse": older, "messages": older}

    async def app(scope, receive, send):
        await apps.get(scope["path"].split("/")[1], with_oauth)(scope, receive, send)

    async with guarded.session_manager.run(), plain.session_manager.run():
        print(listener.getsockname()[1], flush=True)
        await uvicorn.Server(
            uvicorn.Config(app, lifespan="off", log_level="error")
        ).serve([listener])


if sys.argv[1:] == ["http"]:
    anyio.run(serve_http)
else:
    print("A banner that is not JSON", flush=True)
    make().run()
