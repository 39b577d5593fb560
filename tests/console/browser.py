"""Opens Chromium for one scenario, and fails on any error that a page reports."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable

from playwright.sync_api import ConsoleMessage, Page, expect, sync_playwright

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # One made-up name leads to this machine, and no other name leads anywhere.
    "--host-resolver-rules=MAP rebound.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PATIENCE_MS = 60_000
LOCKSTEP = os.environ["LOCKSTEP"]


def lockstep(*words: str, code: int = 0) -> str:
    """Standard output, after the expected exit code."""
    ended = subprocess.run([LOCKSTEP, *words], capture_output=True, text=True, check=False)
    assert ended.returncode == code, ended.stderr
    return ended.stdout.strip()


def main(scenarios: list[Callable[[Page, str], None]]) -> None:
    """Takes a scenario's name and the console's URL from the command line."""
    name, url = sys.argv[1:]
    chromium = shutil.which("chromium")
    assert chromium, "`chromium` is not installed: run tests/run"
    errors: list[str] = []

    def hear(message: ConsoleMessage) -> None:
        # The browser also logs each refused call, which the pages handle.
        is_own = message.location["url"].startswith(url)
        if message.type == "error" and is_own and "Failed to load" not in message.text:
            errors.append(message.text)

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=FLAGS).new_page()
        page.set_default_timeout(PATIENCE_MS)
        expect.set_options(timeout=PATIENCE_MS)
        page.on("console", hear)
        page.on("pageerror", lambda error: errors.append(str(error)))
        try:
            next(it for it in scenarios if it.__name__ == name)(page, url)
        except Exception:
            print(page.url, page.inner_text("body"), *errors, sep="\n", file=sys.stderr)
            raise
    assert not errors, errors
