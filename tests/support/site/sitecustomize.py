"""Python runs this at start-up in every process that a test starts, because its folder is on PYTHONPATH."""

import loopback_guard

loopback_guard.install()
