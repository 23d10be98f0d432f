"""POST /v1/sessions.plugState.clear"""

from plugstate_service.procedures.write_state import clear_state
from plugstate_service.runtime.http import HttpHandler

handler = HttpHandler("sessions.plugState.clear", clear_state)
