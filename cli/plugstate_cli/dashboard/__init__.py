"""The session view as a read-only web page."""

from plugstate_cli.dashboard.timeouts import try_api
from plugstate_cli.dashboard.view import dashboard_view

__all__ = ["dashboard_view", "try_api"]
