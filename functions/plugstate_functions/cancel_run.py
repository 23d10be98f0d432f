"""POST /v1/runs.cancel"""

from plugstate_service.procedures.runs import cancel_run
from plugstate_service.runtime.http import HttpHandler

handler = HttpHandler("runs.cancel", cancel_run)
