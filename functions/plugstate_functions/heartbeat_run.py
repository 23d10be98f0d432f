"""POST /v1/runs.heartbeat"""

from plugstate_service.procedures.runs import heartbeat
from plugstate_service.runtime.http import HttpHandler

handler = HttpHandler("runs.heartbeat", heartbeat)
