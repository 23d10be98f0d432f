"""POST /v1/sessions.plugState.resolveInterrupted"""

from plugstate_service.procedures.write_state import resolve_interrupted
from plugstate_service.runtime.http import HttpHandler

handler = HttpHandler("sessions.plugState.resolveInterrupted", resolve_interrupted)
