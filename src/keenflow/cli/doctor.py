"""`keenflow doctor`."""

import os
import platform
import re
from importlib import metadata

import typer

from keenflow.core.contexts import default_context
from keenflow.core.version import VERSION
from keenflow.jit import cache


def _installed(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return "missing"


def _libraries() -> dict[str, list[str]]:
    """By the extra that needs them, or under "libraries" if everyone does."""
    found: dict[str, list[str]] = {}
    for requirement in metadata.requires("keenflow") or ():
        name, extra = (
            re.split(r"[^\w.-]", requirement)[0],
            re.search(r'extra == "(\w+)"', requirement),
        )
        if not extra or extra[1] not in ("dev", "demo"):
            title = f"extra {extra[1]}" if extra else "libraries"
            found.setdefault(title, []).append(f"{name} {_installed(name)}")
    return found


def _cache() -> str:
    try:
        return str(cache.private_folder())
    except OSError as error:
        return f"not used: {error}"


def doctor() -> None:
    """Print the versions, CPU features, devices and cache folder, for a bug report."""
    from keenflow.jit.cpu import llvm, runtime  # LLVM is slow to load.

    target = llvm.host()
    settings = [
        f"{name}={x}" for name, x in sorted(os.environ.items()) if name.startswith("KEENFLOW_")
    ]
    facts = {
        "keenflow": VERSION,
        "Python": f"{platform.python_version()} on {platform.platform()}",
        **{title: ", ".join(libraries) for title, libraries in _libraries().items()},
        "CPU": f"{target.cpu}, {runtime.thread_count()} threads",
        "features": " ".join(x[1:] for x in sorted(target.features.split(",")) if x[:1] == "+"),
        "devices": ", ".join(device.name for device in default_context().devices()),
        "cache": _cache(),
        "settings": " ".join(settings) or "none",
    }
    for title, text in facts.items():
        typer.echo(f"{title}: {text}")
