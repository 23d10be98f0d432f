"""POST /v1/runs.finish"""

from plugstate_service.procedures.runs import finish_run
from plugstate_service.runtime.http import HttpHandler

handler = HttpHandler("runs.finish", finish_run)
