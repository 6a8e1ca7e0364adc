"""The system's Chromium, for Playwright to drive."""

import shutil

NO_NETWORK = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip


def launch(playwright):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "Chromium is missing"
    return playwright.chromium.launch(executable_path=program, args=NO_NETWORK)
