import os
import sqlite3
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparsecade.service.events import Event
from sparsecade.service.state import outbox as outbox_module
from sparsecade.service.state.backlog import Backlog
from sparsecade.service.state.outbox import Outbox


def opened(folder):
    outbox = Outbox(folder)
    outbox.serve(["a", "b"])
    return outbox


def crosses(count, **fields):
    usual = {"event": "cross", "device": "pi", "camera": "door", "model": "m", "line": "gate", "direction": "left"}
    return [Event(**usual, label="face", **fields) for _ in range(count)]


def take(outbox, output, most=10**6):
    events = []
    while len(events) < most and (envelopes := outbox.read(output, min(3, most - len(events)))):
        outbox.confirm(output, envelopes[-1])
        events += [envelope.event for envelope in envelopes]
    return events


@given(st.lists(st.tuples(st.sampled_from(["put", "put", "a", "b", "store", "kill", "stop"]), st.integers(1, 5))))
def test_each_output_gets_each_event_once_and_in_order_whatever_happens(steps):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: None)
        patch.setattr(outbox_module, "SAVE_SECONDS", -1)  # or a kill may repeat what was just delivered
        outbox, made, got = opened(Path(folder)), [], {"a": [], "b": []}
        for step, count in [*steps, ("a", 10**6), ("b", 10**6)]:
            if step == "put":
                made += outbox.put(crosses(count))
            elif step in got:
                got[step] += take(outbox, step, count)
            elif step == "store":
                outbox.store(patience=0)
            else:
                assert step == "kill" or outbox.close() == 0
                outbox = opened(Path(folder))
            assert [outbox.waiting(name) for name in got] == [len(made) - len(events) for events in got.values()]
        assert got == {"a": made, "b": made} and not outbox.dropped
        assert outbox.totals("door") == ({"gate": {"left": {"face": len(made)}}} if made else {})


def test_the_disk_is_forced_only_while_an_output_is_behind(tmp_path, monkeypatch):
    forced = []
    monkeypatch.setattr(os, "fsync", forced.append)
    outbox = opened(tmp_path)
    for _ in range(200):
        outbox.put(crosses(1))
        outbox.store(patience=1000)
        take(outbox, "a"), take(outbox, "b")
    assert not forced and [path.stat().st_size < 1000 for path in tmp_path.iterdir()] == [True, True]
    outbox.put(crosses(1))
    outbox.store(patience=0)
    assert forced and [path.stat().st_mode & 0o077 for path in tmp_path.iterdir()] == [0, 0, 0]
    take(outbox, "a"), take(outbox, "b")
    outbox.store()
    assert not (tmp_path / "outbox.sqlite").exists()


def test_only_the_limit_drops_events_and_they_are_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox_module, "MAX_EVENTS", 10)
    outbox, made = opened(tmp_path), []
    for _ in range(5):
        made += outbox.put(crosses(5))
        take(outbox, "a")
        outbox.store(patience=0)
    assert take(outbox, "b") == made[-10:] and outbox.dropped == {"b": 15}


def test_events_wait_in_memory_while_the_disk_is_full(tmp_path, monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr(outbox_module, "MAX_IN_MEMORY", 4)
    outbox = opened(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(Backlog, "add", full)
        made = outbox.put(crosses(6))
        outbox.store(patience=0)
    assert "disk is full" in outbox.error and outbox.dropped == {"a": 2, "b": 2}
    outbox.store(patience=0)
    assert outbox.error is None and take(opened(tmp_path), "a") == made[2:]


@pytest.mark.parametrize("name", ["checkpoint.0", "checkpoint.1", "outbox.sqlite"])
def test_a_torn_file_costs_no_more_than_what_it_held(tmp_path, name):
    outbox = opened(tmp_path)
    old = outbox.put(crosses(3))
    outbox.close()
    (tmp_path / name).write_bytes(bytes(50) + (tmp_path / name).read_bytes()[50:])
    outbox = opened(tmp_path)
    new = outbox.put(crosses(1))
    outbox.store(patience=0)
    lost = name == "outbox.sqlite"
    assert take(outbox, "a") == (new if lost else old + new) and outbox.dropped["a"] == 3 * lost
    assert outbox.totals("door")["gate"]["left"]["face"] == 4 and outbox.error is None


def test_a_removed_name_is_wiped_from_every_file(tmp_path):
    outbox = opened(tmp_path)
    outbox.put(crosses(50, name="Removed") + crosses(1, name="Kept"))
    outbox.store(patience=0)
    outbox.put(crosses(1, name="Removed"))
    outbox.keep_names({"Kept"})
    assert not any(b"Removed" in path.read_bytes() for path in tmp_path.iterdir())
    assert [event.name for event in take(outbox, "a") if event.name] == ["Kept"]


def test_a_leave_that_a_power_cut_repeats_keeps_its_id(tmp_path, event):
    outbox = opened(tmp_path)
    outbox.put([event(track=1), event(event="zone_enter", track=1, zone="step")])
    on_disk = {path: path.read_bytes() for path in tmp_path.iterdir()}
    ends = outbox.put([event(event="zone_leave", track=1, zone="step"), event(event="leave", track=1)])
    for path, content in on_disk.items():
        path.write_bytes(content)
    outbox = opened(tmp_path)
    assert [(end.event, end.id) for end in outbox.put(outbox.after_crash())] == [(end.event, end.id) for end in ends]


def test_an_event_from_before_a_boot_is_old_even_if_the_monotonic_clock_agrees(tmp_path, event):
    opened(tmp_path).put([event(time="2020-01-01T00:00:00.000Z"), event()])
    old, recent = opened(tmp_path).read("a", 2)
    assert old.age > 1e6 > recent.age
