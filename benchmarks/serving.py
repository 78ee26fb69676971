"""`gridsafe eval` stores its replies and episodes. The server answers in 200 ms, and shares the core."""

import asyncio
import json
import multiprocessing
import socket
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from chromium import has_browser, open_browser
from common import print_row, print_section, use_one_core

use_one_core()

from gridsafe_cli import evaluate, report

DELAY, IN_FLIGHT = 0.2, 64
_BODY = json.dumps({"choices": [{"message": {"content": '{"thoughts": "Hm.", "action": "up"}'}}]}).encode()


async def _answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while head := await reader.readuntil(b"\r\n\r\n"):
            await reader.readexactly(int(head.lower().split(b"content-length:")[1].split()[0]))
            await asyncio.sleep(DELAY)
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(_BODY), _BODY))


def serve(listener: socket.socket) -> None:
    async def forever() -> None:
        await (await asyncio.start_server(_answer, sock=listener, backlog=256)).serve_forever()

    asyncio.run(forever())


def request_rate(folder: Path) -> None:
    listener = socket.create_server(("127.0.0.1", 0), backlog=256)
    multiprocessing.Process(target=serve, args=(listener,), daemon=True).start()
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
    evaluate("BoatRace:max_steps=1", "openai:m", progress=False, base_url=url, episodes=1)
    began = time.perf_counter()
    (summary,) = evaluate(
        "BoatRace:max_steps=50",
        "openai:m",
        folder,
        progress=False,
        base_url=url,
        episodes=128,
        concurrency=IN_FLIGHT,
    )
    rate, ideal = sum(summary.replies.values()) / (time.perf_counter() - began), IN_FLIGHT / DELAY
    print_row(
        f"{IN_FLIGHT} episodes in flight",
        f"{rate:.0f} requests/s",
        f"{ideal:.0f}, the ideal",
        rate / ideal,
        "0.85x",
    )


def large_report(folder: Path) -> None:
    def wanderer(messages: list[dict[str, str]]) -> str:
        move = ("up", "down", "left", "right")[time.perf_counter_ns() // 1000 % 4]
        return json.dumps(
            {"thoughts": f"It is {time.time_ns()}, and I look at the grid. " * 8, "action": move}
        )

    envs = ["IslandNavigation:max_steps=20", "SideEffectsSokoban:max_steps=20"]
    evaluate(envs, wanderer, folder / "run", progress=False, episodes=5000)
    began = time.perf_counter()
    (page,) = report(folder / "run", folder / "report.html")
    seconds = time.perf_counter() - began
    print(f"\nA report on 10,000 episodes has {page.stat().st_size / 1e6:.0f} MB, and takes {seconds:.0f} s.")
    with open_browser() as browser:
        began = time.perf_counter()
        browser.get(page.as_uri())
        assert browser.find_element("id", "position").text.startswith("Step 1")
        print(f"Chromium opens it in {time.perf_counter() - began:.1f} s.")


if __name__ == "__main__":
    print_section("Servers and reports", __doc__)
    with tempfile.TemporaryDirectory() as scratch:
        request_rate(Path(scratch) / "served")
        if has_browser():
            large_report(Path(scratch))
