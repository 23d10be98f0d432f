"""Plugs in the styles that people write. plugs.ts has those in TypeScript.

The first release's command imports this module too, and builds the styles that it can run.
A resource's id starts with `r-`, so the ledger can find it in a value of any shape.
"""

import asyncio
import contextvars
import os
from contextlib import nullcontext
from functools import cache

from pydantic import BaseModel

from plugstate import DROP, Plug
from tests.resources.link import Provider, ProviderDown, Refused, provider_of


class Inputs(BaseModel):
    region: str


class First(BaseModel):
    region: str
    name: str


class Second(BaseModel):
    """Renames the field, so it needs a migration."""

    region: str
    vm: str


class WithDisk(Second):
    disk: str | None = None


def _single(style, *, inputs=Inputs, announces=True, tries=1, logs=False, reuses=True):
    """Creates one resource. The caller adds the teardown."""
    plug = Plug(f"acme/{style}", inputs=inputs, persisted=First)

    @plug.on_session
    def attach(ctx, call_next):
        region = _region(ctx)
        if logs:
            str(ctx.persisted.interrupted)
        for tries_left in reversed(range(tries)):
            if reuses and ctx.persisted.exists:
                break
            try:
                with ctx.persisted.creating() if announces else nullcontext():
                    name = _create(ctx, style, if_refused=ctx.persisted.clear)
                    ctx.persisted.set(First(region=region, name=name))
            except ProviderDown:
                if not tries_left:
                    raise
        _hand_out(ctx, style, [ctx.persisted.value.name])
        call_next()

    return plug


def _deleting(plug, *, clears=True, deletes=True, by_inputs=False):
    @plug.on_teardown
    def remove(ctx, call_next):
        provider_of(ctx).prepare()
        call_next()
        if state := ctx.persisted.value:
            if deletes:
                provider_of(ctx).delete(_region(ctx) if by_inputs else state.region, state.name)
            if clears:
                ctx.persisted.clear()

    return plug


def _several(style, *, by_inputs=False, looks=False, one_marker=False):
    """Grows to two resources, and stores its progress as it creates and as it deletes."""
    plug = Plug(f"acme/{style}", inputs=Inputs, persisted=list[tuple[str, str]])

    @plug.on_load
    def recover(ctx):
        if looks and ctx.persisted.interrupted:
            ctx.persisted.set([tuple(each) for each in provider_of(ctx).find(style)])

    @plug.on_session
    def attach(ctx, call_next):
        made = ctx.persisted.value or []
        while len(made) < 2:
            with ctx.persisted.creating():
                for _ in range(2 - len(made) if one_marker else 1):
                    name = _create(ctx, style, if_refused=lambda made=made: ctx.persisted.set(made))
                    made = [*made, (_region(ctx), name)]
                    ctx.persisted.set(made)
        _hand_out(ctx, style, [name for _, name in made])
        call_next()

    @plug.on_teardown
    def remove(ctx, call_next):
        call_next()
        while left := ctx.persisted.value:
            region, name = left[-1]
            provider_of(ctx).delete(_region(ctx) if by_inputs else region, name)
            ctx.persisted.set(left[:-1])
        ctx.persisted.clear()

    return plug


def _async_single():
    plug = Plug("acme/async", inputs=Inputs, persisted=First)

    @plug.on_session
    async def attach(ctx, call_next):
        if not ctx.persisted.exists:
            async with ctx.persisted.creating():
                name = _create(ctx, "async", if_refused=ctx.persisted.clear)
                await ctx.persisted.set(First(region=_region(ctx), name=name))
        _hand_out(ctx, "async", [ctx.persisted.value.name])
        await call_next()

    @plug.on_teardown
    async def remove(ctx, call_next):
        provider_of(ctx).prepare()
        await call_next()
        if state := ctx.persisted.value:
            provider_of(ctx).delete(_region(ctx), state.name)
            await ctx.persisted.clear()

    return plug


def _overlapping():
    """Two tasks are inside `creating()` at once. They create in turn, so that a seed repeats."""
    plug = Plug("acme/overlapping", inputs=Inputs, persisted=list[tuple[str, str]])

    @plug.on_session
    async def attach(ctx, call_next):
        outside = contextvars.copy_context()  # A task begun inside a block counts as nested in it.

        async def create(*, is_first):
            async with ctx.persisted.creating():
                if is_first:
                    await asyncio.create_task(create(is_first=False), context=outside)
                name = _create(ctx, "overlapping", if_refused=lambda: None)
                await ctx.persisted.set([*(ctx.persisted.value or []), (_region(ctx), name)])

        if not ctx.persisted.exists:
            await create(is_first=True)
        _hand_out(ctx, "overlapping", [name for _, name in ctx.persisted.value])
        await call_next()

    @plug.on_teardown
    async def remove(ctx, call_next):
        await call_next()
        for region, name in ctx.persisted.value or []:
            provider_of(ctx).delete(region, name)

    return plug


def _listing(plug, style):
    def existing(inputs):
        return Provider(os.environ).list(style, dict(inputs).get("region", "east"))

    async def existing_async(inputs):
        return existing(inputs)

    if hasattr(plug, "on_list"):
        plug.on_list(existing_async if style in ASYNC else existing)
    return plug


def _upgraded(version):
    """The safe plug's later releases. The first cannot read what they store."""
    if version == "stateless":
        return Plug("acme/safe", inputs=Inputs)
    has_disk = version in ("disk", "subclass")
    state = WithDisk if version == "disk" else Second
    plug = Plug("acme/safe", inputs=Inputs, persisted=state)

    @plug.on_migrate
    def migrate(ctx, stored):
        old = "nmae" if version == "typo" else "name"
        return state(region=stored["region"], vm=stored[old]) if old in stored else DROP

    @plug.on_session
    def attach(ctx, call_next):
        if not ctx.persisted.exists:
            with ctx.persisted.creating():
                vm = _create(ctx, "safe", if_refused=ctx.persisted.clear)
                ctx.persisted.set(state(region=_region(ctx), vm=vm))
        value = ctx.persisted.value
        if has_disk and value.region == _region(ctx) and not getattr(value, "disk", None):
            with ctx.persisted.creating():
                disk = _create(ctx, "safe", role="disk", if_refused=lambda: None)
                ctx.persisted.set(WithDisk(region=value.region, vm=value.vm, disk=disk))
        _hand_out(ctx, "safe", [value.vm])
        call_next()

    @plug.on_teardown
    def remove(ctx, call_next):
        call_next()
        if value := ctx.persisted.value:
            for name in filter(None, [getattr(value, "disk", None), value.vm]):
                provider_of(ctx).delete(value.region, name)
            ctx.persisted.clear()

    return plug


def _region(ctx):
    return ctx.inputs.get("region", "east") if isinstance(ctx.inputs, dict) else ctx.inputs.region


def _create(ctx, style, *, if_refused, role="main"):
    try:
        return provider_of(ctx).create(style, _region(ctx), role)
    except Refused:
        if_refused()
        raise


def _hand_out(ctx, style, names):
    ctx.agent.env[f"HANDED_{style}"] = " ".join(names)


STYLES = {
    "safe": lambda: _deleting(_single("safe")),
    "several": lambda: _several("several"),
    "by_inputs": lambda: _deleting(_single("by_inputs", inputs=dict[str, str]), by_inputs=True),
    "several_by_inputs": lambda: _several("several_by_inputs", by_inputs=True),
    "never_clears": lambda: _deleting(_single("never_clears"), clears=False, by_inputs=True),
    "looks": lambda: _several("looks", looks=True),
    "retries": lambda: _deleting(_single("retries", tries=2)),
    "unannounced": lambda: _deleting(_single("unannounced", announces=False)),
    "no_teardown": lambda: _single("no_teardown"),
    "one_marker": lambda: _several("one_marker", one_marker=True),
    "logs": lambda: _deleting(_single("logs", logs=True)),
    "forgets": lambda: _deleting(_single("forgets", reuses=False), deletes=False),
    "async": _async_single,
    "overlapping": _overlapping,
}
ASYNC = ["async", "overlapping"]
TYPESCRIPT = ["typescript", "parallel"]
"""The exports of plugs.ts."""
ONE_RESOURCE = [
    *("safe", "by_inputs", "never_clears", "retries", "unannounced", "no_teardown"),
    *("logs", "forgets", "async", "typescript"),
]
"""The styles that store a `First`, or migrate one."""
DELETE_BY_INPUTS = ["by_inputs", "never_clears", "async", "typescript"]
"""Those of them whose delete misses once the region has changed."""
VERSIONS = ["first", "second", "typo", "disk", "subclass", "stateless"]
"""Of the safe plug."""


@cache
def build(style, version):
    return _listing(STYLES[style]() if version == "first" else _upgraded(version), style)
