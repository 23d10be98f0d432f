"""What every Lambda handler has in common."""

from plugstate_service.runtime.environment import Function as Function
