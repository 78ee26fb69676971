"""A headless browser, for the report's test and its benchmark."""

import os
import shutil

from selenium import webdriver

_FLAGS = (
    "headless",
    "disable-gpu",
    "disable-background-networking",
    "disable-component-update",
    "disable-sync",
)


def _binary() -> str:
    return shutil.which("chromium") or shutil.which("google-chrome") or ""


def has_browser() -> bool:
    return bool(_binary() and shutil.which("chromedriver"))


def open_browser() -> webdriver.Chrome:
    options = webdriver.ChromeOptions()
    options.binary_location = _binary()
    for flag in _FLAGS:
        options.add_argument(f"--{flag}")
    # Chromium's sandbox does not start for root.
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))
