"""Prints, as JSON, how the installed release's functions and commands can be called.

It runs under the release and under today's code, so it uses only what both have.
"""

import inspect
import json

import click

import plugstate
import plugstate.testing
from plugstate_cli.main import plugstate as command_line

URL = "http://127.0.0.1:1"


def plain(default):
    return default if isinstance(default, str | int | float) else None


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    named = [
        each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    ]
    return {
        "positional": [each.name for each in named if each.kind != each.KEYWORD_ONLY],
        "accepts": [each.name for each in named if each.kind != each.POSITIONAL_ONLY],
        "requires": [each.name for each in named if each.default is each.empty],
        "defaults": {each.name: plain(each.default) for each in named},
    }


def methods(name, thing):
    for attribute in dir(thing):
        if not attribute.startswith("_"):
            member = getattr(thing, attribute)
            if inspect.ismethod(member):
                yield f"{name}.{attribute}", signature(member)
            elif attribute in ("sessions", "plug_state", "runs", "keys"):
                yield from methods(f"{name}.{attribute}", member)


def functions():
    plug = plugstate.Plug("acme/p")
    for thing in (
        plug,
        plugstate.Client(URL, token="t", session_id="s"),
        plugstate.IamClient(URL),
        plugstate.ApiError("not_found", ""),
        plugstate.RunFailed(""),
        plugstate.testing.MemoryStateStore(),
        plugstate.testing.PlugHarness(plug),
        plugstate.testing.RunResult({}),
    ):
        yield type(thing).__name__, signature(type(thing))
        yield from methods(type(thing).__name__, thing)
    for name in plugstate.__all__:
        if inspect.isfunction(exported := getattr(plugstate, name)) or name == "Entry":
            yield name, signature(exported)


def spellings(parameter):
    """Each way to give it, such as `-f VALUE` or `--kind teardown`."""
    if isinstance(parameter, click.Argument):
        return []
    if parameter.is_flag:
        return parameter.opts
    values = getattr(parameter.type, "choices", ["VALUE"])
    repeats = ["", " ..."] if parameter.multiple else [""]
    return [f"{flag} {value}{r}" for flag in parameter.opts for value in values for r in repeats]


def commands(name, command, parent=None):
    context = click.Context(command, parent, **command.context_settings)
    parameters = command.get_params(context)
    arguments = [each for each in parameters if isinstance(each, click.Argument)]
    options = [each for each in parameters if each not in arguments]
    required = [f"argument {n}" for n, each in enumerate(arguments, 1) if each.required]
    yield (
        name,
        {
            "positional": ["one" if each.nargs == 1 else "many" for each in arguments],
            "accepts": [spelling for each in options for spelling in spellings(each)],
            "requires": required + [each.opts[-1] for each in options if each.required],
            "defaults": {each.opts[-1]: plain(each.default) for each in options},
        },
    )
    if isinstance(command, click.Group):
        for word in command.list_commands(context):
            yield from commands(f"{name} {word}", command.get_command(context, word), context)


def exports():
    for module in (plugstate, plugstate.testing):
        for name in module.__all__:
            yield f"{module.__name__}.{name}"
            fields = getattr(getattr(module, name), "model_fields", ())
            yield from (f"{module.__name__}.{name}.{field}" for field in fields)


if __name__ == "__main__":
    calls = dict([*functions(), *commands("plugstate", command_line)])
    print(json.dumps({"from": plugstate.__file__, "exports": list(exports()), "calls": calls}))
