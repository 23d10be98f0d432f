"""POST /v1/sessions.plugState.history"""

from plugstate_service.procedures.read_state import history
from plugstate_service.runtime.http import HttpHandler

handler = HttpHandler("sessions.plugState.history", history)
