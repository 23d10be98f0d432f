"""POST /v1/sessions.plugState.reportOrphans"""

from plugstate_service.procedures.write_state import report_orphans
from plugstate_service.runtime.http import HttpHandler

handler = HttpHandler("sessions.plugState.reportOrphans", report_orphans)
