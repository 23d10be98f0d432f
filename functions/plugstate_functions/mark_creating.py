"""POST /v1/sessions.plugState.markCreating"""

from plugstate_service.procedures.write_state import mark_creating
from plugstate_service.runtime.http import HttpHandler

handler = HttpHandler("sessions.plugState.markCreating", mark_creating)
