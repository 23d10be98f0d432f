"""POST /v1/runs.start"""

from plugstate_service.procedures.runs import start_run
from plugstate_service.runtime.http import HttpHandler

handler = HttpHandler("runs.start", start_run)
