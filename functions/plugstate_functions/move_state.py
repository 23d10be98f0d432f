"""POST /v1/sessions.plugState.move"""

from plugstate_service.procedures.write_state import move_state
from plugstate_service.runtime.http import HttpHandler

handler = HttpHandler("sessions.plugState.move", move_state)
