"""POST /v1/sessions.plugState.set"""

from plugstate_service.procedures.write_state import set_state
from plugstate_service.runtime.http import HttpHandler

handler = HttpHandler("sessions.plugState.set", set_state)
