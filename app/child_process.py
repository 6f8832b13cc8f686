"""Running a module in a child process, for work that would slow the server's event loop."""

import asyncio
import os
import sys
from collections.abc import Mapping
from contextlib import suppress

_LONGEST_RUN_S = 6 * 3600
_LONGEST_COMPLAINT = 2000


async def run_module(module: str, job: bytes, env: Mapping[str, str] | None = None) -> str | None:
    """Returns why it failed, or None. The job goes to standard input, because anyone can read a process's arguments."""
    # The child imports what this process did, whatever the working directory holds.
    env = {**os.environ, **(env or {}), "PYTHONPATH": os.pathsep.join(sys.path)}
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(sys.executable, "-P", "-m", module, stdin=pipe, stderr=pipe, env=env)
    try:
        async with asyncio.timeout(_LONGEST_RUN_S):
            _, complaint = await child.communicate(job)
    finally:
        with suppress(ProcessLookupError):
            child.kill()
        await child.wait()
    cause = complaint[-_LONGEST_COMPLAINT:].decode(errors="replace").strip()
    return f"process ended with status {child.returncode}: {cause}" if child.returncode else None
