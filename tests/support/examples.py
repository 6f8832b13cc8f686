"""Running the curl examples of a guide against a server."""

import os
import re
import subprocess

from tests.support.practice import store_a_week
from tests.support.programs import require_program

# Reports each status beside the example's own output.
CURL = """curl() { command curl --noproxy '*' -w '%{stderr}%{http_code} %{url_effective}\\n' "$@"; }\n"""


def run_examples(server, text, root="", **variables):
    """Runs the text's curl examples in one shell, and returns the new agent's orders, newest first."""
    require_program("curl", "curl")
    require_program("jq", "jq")
    script = "".join(block for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL) if "curl " in block)
    assert set(re.findall(r"https?://[^/\s]+", script)) == {server.url}
    if "/api/practice " in script:
        store_a_week(server)
    shell = subprocess.run(
        ["sh", "-euc", f'{CURL}{script}\nprintf "\\n%s" "$KEY"'],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=120,
    )
    statuses = [line[:3] for line in shell.stderr.splitlines()]
    assert set(statuses) <= {"200", "201"}, shell.stderr + shell.stdout
    assert (shell.returncode, len(statuses)) == (0, script.count("curl "))
    headers = {"Authorization": f"Bearer {shell.stdout.splitlines()[-1]}"}
    return [
        (each["type"], each["status"])
        for each in server.http.get(f"{root}/api/orders", headers=headers).json()["orders"]
    ]


# Newest first: the limit entry, two closes, the add and the entry.
GUIDED_ORDERS = [("limit", "cancelled"), *[("market", "filled")] * 4]
