"""POST /v1/keys.rewrap"""

from plugstate_service.procedures.keys import rewrap
from plugstate_service.runtime.http import HttpHandler

handler = HttpHandler("keys.rewrap", rewrap)
