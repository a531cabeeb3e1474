"""A notebook in real JupyterLab, in a real browser."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

PATIENCE_MS = 300_000


@contextmanager
def jupyter_lab(folder, notebook):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    token = secrets.token_hex()
    private = ("JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "JUPYTERLAB_WORKSPACES_DIR")
    variables = {name: str(folder / ".jupyter" / name) for name in private}
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        f"--port={port}",
        "--ServerApp.port_retries=0",
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options],
        cwd=folder,
        env={**os.environ, **variables, "JUPYTER_TOKEN": token},
    ) as server:
        try:
            while not answers(port):
                assert server.poll() is None, "JupyterLab did not start"
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/lab/tree/{notebook}?token={token}"
        finally:
            server.terminate()


def answers(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def opened(path):
    """The notebook's page, with its kernel idle."""
    browser_path = shutil.which(os.environ.get("UWBKIT_BROWSER", "chromium"))
    assert browser_path, "install Chromium, or name a browser in UWBKIT_BROWSER"
    with jupyter_lab(path.parent, path.name) as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=browser_path)
        # Tall enough for the whole notebook, since Lab draws only the cells in view.
        page = browser.new_page(viewport={"width": 1200, "height": 12_000})
        page.set_default_timeout(PATIENCE_MS)
        page.goto(address)
        page.get_by_text("| Idle").wait_for()
        yield page
        browser.close()


def start(page, command):
    """Begin one of Lab's commands. `finish` waits for it."""
    page.evaluate("name => { window.begun = window.jupyterapp.commands.execute(name) }", command)


def finish(page):
    page.evaluate("async () => { await window.begun }")


@contextmanager
def running(path):
    """The notebook's page, just after "Run All Cells"."""
    with opened(path) as page:
        start(page, "notebook:run-all-cells")
        yield page
