"""POST /v1/keys.status"""

from plugstate_service.procedures.keys import key_status
from plugstate_service.runtime.http import HttpHandler

handler = HttpHandler("keys.status", key_status)
