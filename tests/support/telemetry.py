"""The real Powertools telemetry, with its output kept apart from other services' in the process."""

import itertools
import logging
import threading
from contextlib import redirect_stdout
from functools import cached_property

from aws_lambda_powertools import Logger
from aws_lambda_powertools.logging.filters import SuppressFilter

from plugstate_service.runtime.on_aws import SERVICE, PowertoolsTelemetry

_loggers = itertools.count()
_registering = threading.Lock()
_stdout = threading.Lock()


class CapturedTelemetry(PowertoolsTelemetry):
    def __init__(self, stream, variables):
        super().__init__(variables)
        self._stream = stream

    @cached_property
    def logger(self):
        name = f"{SERVICE}-{next(_loggers)}"  # Powertools keeps one stream for each name.
        with _registering:
            logger = Logger(service=name, stream=self._stream)
            _unregister(name)
        logger.append_keys(service=SERVICE)
        return logger

    def metric(self, *arguments):
        with _stdout, redirect_stdout(self._stream):
            super().metric(*arguments)


def _unregister(name):
    """`logging` would keep the logger and its stream for good, and pytest's handlers a filter."""
    logging.root.manager.loggerDict.pop(name).propagate = False
    for handler in logging.root.handlers:
        handler.filters = [each for each in handler.filters if not isinstance(each, SuppressFilter)]
