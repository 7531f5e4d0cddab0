"""Who gets the gateway's memory next."""

import asyncio

import pytest

from lungate_gateway.service import memory as module
from lungate_gateway.service.callers import Caller
from lungate_gateway.service.errors import Overloaded
from lungate_gateway.service.memory import USUAL_FILE, Memory


async def settle():
    for _ in range(20):
        await asyncio.sleep(0)


async def endless_upload(memory, caller):
    reservation = await memory.reserve(caller)
    try:
        async with memory.uploading(reservation):
            await asyncio.Event().wait()
    finally:
        memory.release(reservation)


def test_the_caller_that_holds_least_goes_first():
    async def main():
        memory, bulk = Memory(4 * USUAL_FILE, 600), Caller("bulk", "a")
        held = []
        for _ in range(4):
            held.append(await memory.reserve(bulk))
            memory.arrived(held[-1], USUAL_FILE)
        first = asyncio.create_task(memory.reserve(Caller("bulk", "b")))
        second = asyncio.create_task(memory.reserve(Caller("ward", "c")))
        await settle()
        memory.release(held[0])
        await settle()
        assert (first.done(), second.done(), memory.used) == (False, True, 4 * USUAL_FILE)

    asyncio.run(main())


def test_a_caller_with_many_connections_cannot_cut_off_another(monkeypatch):
    monkeypatch.setattr(module, "SLOW_SECONDS", 0)

    async def main():
        memory, uploads = Memory(4 * USUAL_FILE, 600), []
        for number, name in enumerate(["bulk", "bulk", "bulk", "ward", "bulk"]):
            uploads.append(asyncio.create_task(endless_upload(memory, Caller(name, str(number)))))
            await settle()
        assert [upload.done() for upload in uploads] == [False, False, True, False, False]
        with pytest.raises(Overloaded):
            await uploads[2]
        for upload in uploads:
            upload.cancel()
        await settle()
        assert memory.used == 0

    asyncio.run(main())


def test_a_retry_after_being_cut_off_waits_behind_others_and_cuts_nobody_off(monkeypatch):
    monkeypatch.setattr(module, "SLOW_SECONDS", 0)

    async def main():
        memory, uploads = Memory(2 * USUAL_FILE, 600), []
        for connection in ["oldest", "slow", "second", "slow"]:
            uploads.append(asyncio.create_task(endless_upload(memory, Caller("anonymous", connection))))
            await settle()
        assert isinstance(uploads[1].exception(), Overloaded)
        assert not uploads[2].done()
        newcomer = asyncio.create_task(memory.reserve(Caller("anonymous", "new")))
        await settle()
        assert newcomer.done()
        assert isinstance(uploads[2].exception(), Overloaded)

    asyncio.run(main())
