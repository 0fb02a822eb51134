"""Drives the MCP server with the official SDK, over both transports and with and without a handshake.

tests/e2e/mcp/sdk.rs runs it. The agent `ann` has the secret TOKEN, and `careful` asks before it writes.
"""

import asyncio
import base64
import contextlib
import os

import httpx2
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.oauth import BearerAuth
from mcp.types import ElicitResult

URL, KEY = os.environ["GANGWAY_URL"], os.environ["GANGWAY_API_KEY"]
api = httpx2.AsyncClient(
    base_url=f"{URL}/v1/agents",
    headers={"Authorization": f"Bearer {KEY}"},
    timeout=None,
)


class Way:
    """One transport and one era of the protocol, with a conversation of its own."""

    def __init__(self, transport: str, mode: str):
        self.transport, self.mode, self.name = transport, mode, f"{transport}-{mode}"

    def client(self, agent: str, **options) -> Client:
        if self.transport == "http":
            url = f"{URL}/v1/agents/{agent}/mcp?conversation={self.name}"
            return Client(url, auth=BearerAuth(KEY), mode=self.mode, **options)
        server = StdioServerParameters(
            command="gangway",
            args=["mcp", "--agent", agent, "--conversation", self.name],
            env=dict(os.environ),
        )
        return Client(server, mode=self.mode, **options)


async def shell(client: Client, command: str, **options):
    arguments = {"command": command, "timeout": 120}
    return await client.call_tool("terminal", arguments, **options)


def text(result) -> str:
    return result.content[0].text


async def listing(client: Client):
    tools = {tool.name: tool for tool in (await client.list_tools()).tools}
    assert {"terminal", "git", "repl", "send_file"} <= tools.keys()
    assert not {"tool_search", "tool_call", "ask_user", "notify_user"} & tools.keys()
    assert tools["file_read"].title == "Read a file"
    for name, expected in {
        "file_read": (True, False, False),
        "web_browse": (True, False, True),
        "file_write": (False, True, False),
        "http_request": (False, True, True),
        "git": (False, True, True),
    }.items():
        hints = tools[name].annotations
        found = hints.read_only_hint, hints.destructive_hint, hints.open_world_hint
        assert found == expected, (name, found)


async def results(client: Client, way: Way):
    await shell(client, f"mkdir {way.name}; cd {way.name}; echo report >a.txt")
    failed = await shell(client, "pwd; exit 3")
    assert failed.is_error and f"/root/{way.name}" in text(failed)
    assert failed.structured_content is None
    assert failed.meta["gangway/details"]["exit_code"] == 3

    wrong = await client.call_tool("terminal", {"cmd": "ls"})
    assert wrong.is_error and "there is no parameter `cmd`" in text(wrong)
    for name in ["bash", "tool_call"]:
        try:
            await client.call_tool(name, {})
            raise AssertionError(f"{name} ran")
        except MCPError as error:
            assert error.code == -32602 and name in error.message

    _, image = (await client.call_tool("file_read", {"file_path": "~/dot.png"})).content
    assert image.mime_type == "image/png"
    assert base64.b64decode(image.data).startswith(b"\x89PNG")

    said, link = (await client.call_tool("send_file", {"file_path": "a.txt"})).content
    assert (link.name, link.size) == ("a.txt", 7) and str(link.uri) in said.text
    async with httpx2.AsyncClient() as keyless:
        assert (await keyless.get(str(link.uri))).text == "report\n"


async def progress_and_cancellation(client: Client):
    """The command cannot end by itself, so all of its output that is seen is live."""
    output = asyncio.Queue()

    async def on_progress(progress, total, message):
        output.put_nowait(message or "")

    command = "echo $$ $TOKEN; exec sleep 1000"
    call = asyncio.create_task(shell(client, command, progress_callback=on_progress))
    shown = ""
    while not shown.endswith("\n"):
        shown += await output.get()
    assert "hunter2" not in shown and "TOKEN" in shown, shown
    process = shown.split()[0]
    assert not (await shell(client, f"kill -0 {process}")).is_error

    call.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await call
    # Well within the command's own timeout.
    gone = f"timeout 60 sh -c 'while kill -0 {process}; do sleep 0.05; done'"
    assert not (await shell(client, gone)).is_error


async def approvals(way: Way):
    forms, replies = [], []

    async def on_form(context, form):
        forms.append(form)
        return replies.pop()

    async def write(client: Client, content: str, reply: ElicitResult | None = None):
        replies.extend([reply] if reply else [])
        arguments = {"file_path": way.name, "content": content}
        return await client.call_tool("file_write", arguments)

    async def written() -> str:
        return (await api.get("/careful/files", params={"path": way.name})).text

    async with way.client("careful", elicitation_callback=on_form) as client:
        allow = ElicitResult(action="accept", content={"decision": "allow"})
        assert not (await write(client, "one", allow)).is_error
        assert "+one" in forms[0].message and await written() == "one"

        denied = await write(client, "two", ElicitResult(action="decline"))
        assert denied.is_error and "denied" in text(denied)

        for reply in [ElicitResult(action="cancel"), ElicitResult(action="accept")]:
            waiting = await write(client, "three", reply)
            assert waiting.is_error and "gangway agents answer" in text(waiting)
        assert len(forms) == 4 and await written() == "one"

    async with way.client("careful") as client:
        waiting = await write(client, "four")
        command = text(waiting).split("`")[1].split()
        assert await (await asyncio.create_subprocess_exec(*command)).wait() == 0
        assert not (await write(client, "four")).is_error
        assert await written() == "four"


async def check(way: Way):
    async with way.client("ann") as client:
        assert (client.protocol_version < "2026") == (way.mode == "legacy")
        await listing(client)
        await results(client, way)
        await progress_and_cancellation(client)
    await approvals(way)
    print("passed", way.name)


async def main():
    async with asyncio.TaskGroup() as group:
        for transport in ["http", "stdio"]:
            for mode in ["auto", "legacy"]:
                group.create_task(check(Way(transport, mode)))


asyncio.run(main())
