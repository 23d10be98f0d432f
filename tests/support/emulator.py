"""moto with the repairs that only the tests need."""

from plugstate_cli.local.emulator import Emulator
from plugstate_cli.local.stack import Stack


class RepairedEmulator(Emulator):
    pass


class RepairedStack(Stack):
    emulator_type = RepairedEmulator
