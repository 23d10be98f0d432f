"""POST /v1/sessions.plugState.list"""

from plugstate_service.procedures.read_state import list_state
from plugstate_service.runtime.http import HttpHandler

handler = HttpHandler("sessions.plugState.list", list_state)
