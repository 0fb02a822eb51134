"""Has a Python library do the work that each line of input names, and prints what came of it and how long it took."""

import json
import subprocess
import sys
import time
from collections.abc import Callable

Work = Callable[[str], str]


def pydantic_ai(model_url: str | None = None) -> Work:
    """Runs a turn whose message lists its calls. The model is the benchmark's server, or else a function that acts alike."""
    from pydantic_ai import Agent
    from pydantic_ai.messages import (
        ModelMessage,
        ModelResponse,
        TextPart,
        ToolCallPart,
    )
    from pydantic_ai.models.function import AgentInfo, FunctionModel
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    async def follow_script(
        messages: list[ModelMessage], _: AgentInfo
    ) -> ModelResponse:
        calls = json.loads(messages[0].parts[-1].content)[len(messages) // 2 :]
        if not calls:
            return ModelResponse(parts=[TextPart(messages[-1].parts[0].content)])
        return ModelResponse(
            parts=[ToolCallPart(calls[0]["name"], calls[0]["arguments"])]
        )

    def terminal(command: str) -> str:
        return subprocess.run(
            ["bash", "-c", command], capture_output=True, text=True, check=True
        ).stdout

    if model_url:
        model = OpenAIChatModel(
            "scripted", provider=OpenAIProvider(base_url=model_url, api_key="none")
        )
    else:
        model = FunctionModel(follow_script)
    agent = Agent(model, tools=[terminal])
    return lambda message: agent.run_sync(message).output


def playwright() -> Work:
    """Reads a page in a new tab. The last tab is closed only when the time has been taken."""
    from playwright.sync_api import sync_playwright

    browser = (
        sync_playwright()
        .start()
        .chromium.launch(executable_path="/usr/bin/chromium-headless-shell")
    )
    context = browser.new_context()

    def browse(url: str) -> str:
        page = context.new_page()
        afterwards.append(page.close)
        page.goto(url)
        return page.inner_text("body")

    return browse


afterwards: list[Callable[[], None]] = []
work = {"pydantic-ai": pydantic_ai, "playwright": playwright}[sys.argv[1]](
    *sys.argv[2:]
)
for line in sys.stdin:
    start = time.perf_counter()
    outcome = work(line.strip())
    seconds = time.perf_counter() - start
    while afterwards:
        afterwards.pop()()
    print(json.dumps({"outcome": outcome, "seconds": seconds}), flush=True)
