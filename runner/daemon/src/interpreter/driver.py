"""Runs each piece of code that comes on descriptor 3, all in one namespace."""

from __future__ import annotations

import ast
import base64
import contextlib
import importlib.machinery
import inspect
import io
import json
import linecache
import os
import signal
import sys
import traceback
import types
from collections.abc import Coroutine, Sequence
from typing import Any

CHANNEL = 3

# With these limits, a reply stays within what the runner accepts.
MAX_TEXT_CHARACTERS = 500_000
MAX_FIGURES = 4
MAX_FIGURE_BYTES = 3_000_000
MAX_FIGURE_PIXELS = 1_600


class Figures:
    """Collects matplotlib's figures, at `show()` and when the code ends.

    It is an import hook and not a backend, since code often picks a backend itself.
    """

    def __init__(self) -> None:
        self.files: list[str] = []
        self.left_out = 0

    def find_spec(
        self, name: str, path: Sequence[str] | None, _target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != "matplotlib.pyplot":
            return None
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path)
        if spec is None:
            return None
        load = spec.loader.exec_module

        def load_and_hook(pyplot: Any) -> None:
            load(pyplot)
            pyplot.show = lambda *_, **__: self.collect()

        spec.loader.exec_module = load_and_hook
        return spec

    def collect(self, value: object = None) -> None:
        """Takes and closes the open figures, and `value` if that is one."""
        figures = []
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            figures = [pyplot.figure(number) for number in pyplot.get_fignums()]
            pyplot.close("all")
        module = sys.modules.get("matplotlib.figure")
        if module and isinstance(value, module.Figure) and value not in figures:
            figures.append(value)
        for figure in figures:
            self.add(figure)

    def add(self, figure: Any) -> None:
        file = io.BytesIO()
        if len(self.files) < MAX_FIGURES:
            dpi = min(figure.dpi, MAX_FIGURE_PIXELS / max(figure.get_size_inches()))
            figure.savefig(file, format="png", dpi=dpi, bbox_inches="tight")
        if 0 < file.tell() <= MAX_FIGURE_BYTES:
            self.files.append(base64.b64encode(file.getvalue()).decode())
        else:
            self.left_out += 1

    def take(self) -> dict[str, object]:
        taken = {"figures": self.files, "figures_left_out": self.left_out}
        self.files, self.left_out = [], 0
        return taken


class Interpreter:
    def __init__(self) -> None:
        # A real module, so that pickle and multiprocessing find what the code defines.
        self.module = sys.modules["__main__"] = types.ModuleType("__main__")
        self.figures = Figures()
        self.count = 0
        self.folder = ""
        self.loop: Any = None
        self.is_running = False

    def interrupt(self, _signal: int, _frame: object) -> None:
        if self.is_running:
            raise KeyboardInterrupt

    def answer(self, code: str, folder: str) -> dict[str, object]:
        reply: dict[str, object] = {}
        signal.signal(signal.SIGINT, self.interrupt)
        try:
            try:
                self.is_running = True
                if folder != self.folder:
                    self.folder = folder
                    os.chdir(folder)
                value = self.run(code)
                if value is not None:
                    self.module.__dict__["_"] = value
                    reply["value"] = sendable(repr(value))
                self.figures.collect(value)
            finally:
                self.is_running = False
        except BaseException as error:  # noqa: BLE001 - it is reported, whatever it is
            if not (isinstance(error, SystemExit) and error.code in (None, 0)):
                reply["error"] = sendable(describe(error))
            # Or half a figure would turn up in the next one.
            with contextlib.suppress(Exception):
                self.figures.collect()
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        return {**reply, **self.figures.take()}

    def run(self, code: str) -> object:
        self.count += 1
        name = f"<cell {self.count}>"
        linecache.cache[name] = (len(code), None, code.splitlines(True), name)
        # A package may have been installed since the last piece.
        importlib.invalidate_caches()
        tree: Any = compile(code, name, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
        parts = [(tree, "exec")]
        if tree.body and isinstance(tree.body[-1], ast.Expr):
            parts.append((ast.Expression(tree.body.pop().value), "eval"))
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        programs = []
        for part, mode in parts:
            programs.append(compile(part, name, mode, flags, dont_inherit=True))
        value = None
        for program in programs:
            value = eval(program, self.module.__dict__)
            if program.co_flags & inspect.CO_COROUTINE:
                value = self.wait_for(value)
        return value

    def wait_for(self, coroutine: Coroutine[Any, Any, object]) -> object:
        # It is slow to import, and seldom needed.
        import asyncio

        if self.loop is None or self.loop.is_closed():
            self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)
        task = self.loop.create_task(coroutine)
        try:
            return self.loop.run_until_complete(task)
        finally:
            # After an interrupt it would otherwise go on during a later piece.
            task.cancel()


def describe(error: BaseException) -> str:
    """The traceback from the code's first frame on, without the driver's."""
    report = traceback.TracebackException.from_exception(error)
    while report.stack and not report.stack[0].filename.startswith("<cell "):
        del report.stack[0]
    report.stack[:] = [frame for frame in report.stack if frame.filename != __file__]
    return "".join(report.format()).rstrip()


def sendable(text: str) -> str:
    if len(text) > MAX_TEXT_CHARACTERS:
        half = MAX_TEXT_CHARACTERS // 2
        text = f"{text[:half]}\n[{len(text)} characters in all]\n{text[-half:]}"
    return text.encode(errors="backslashreplace").decode()


def serve() -> None:
    os.set_inheritable(CHANNEL, False)
    process = os.getpid()
    interpreter = Interpreter()
    sys.argv, sys.path[0] = [""], ""
    sys.meta_path.insert(0, interpreter.figures)
    with open(CHANNEL, "rb") as requests, open(CHANNEL, "wb", closefd=False) as replies:
        for line in requests:
            reply = interpreter.answer(**json.loads(line))
            if os.getpid() != process:
                # The code forked, and only the parent may answer.
                os._exit(0)
            replies.write(json.dumps(reply).encode() + b"\n")
            replies.flush()


if __name__ == "__main__":
    serve()
