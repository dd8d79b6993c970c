"""Keeps a local Ray cluster from contacting other addresses. Import this module before `ray`."""

import os
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

# The second keeps Ray on loopback, on Linux too.
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")


def omit_api_server() -> AbstractContextManager[Any]:
    """Start the head node within this context.

    Even with the dashboard and usage statistics off, Ray's API server asks cloud metadata services where it
    runs, and may report to Ray's makers that the statistics are off.
    """
    return mock.patch("ray._private.node.Node.start_api_server")
