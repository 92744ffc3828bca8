import logging
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from service_faults import unpaired
from sparsecade.service import logs
from sparsecade.service.visits import Visits


def track(number, *zones, label="face", name=None):
    return SimpleNamespace(id=number, box=(1, 2, 30, 30), score=0.9, zones=zones, label=label, name=name, duration=1)


def seen(*tracks, crossings=(), identified=()):
    return SimpleNamespace(tracks=tracks, crossings=crossings, identified=identified)


def recorded():
    events = []
    return Visits(["face", "person"], lambda kind, **fields: events.append({"event": kind, **fields})), events


@given(st.lists(st.dictionaries(st.integers(1, 4), st.sets(st.sampled_from("ab")))))
def test_whatever_enters_leaves_once(frames):
    visits, events = recorded()
    for frame in frames:
        visits.update(seen(*(track(number, *sorted(zones)) for number, zones in frame.items())))
        assert visits.counts() == {"face": len(frame), "person": 0}
        assert visits.counts("a")["face"] == sum("a" in zones for zones in frame.values())
    visits.end_all("shutdown")
    assert not unpaired(event | {"camera": "door"} for event in events)


def test_a_walk_through_two_zones_and_over_a_line():
    visits, events = recorded()
    walker = track(1, "a", label="person")
    visits.update(seen(walker))
    walker.zones = ("b",)
    visits.update(seen(walker))
    visits.update(seen(crossings=[SimpleNamespace(line="gate", direction="left", track=walker)]))
    assert [(event["event"], event["zone"]) for event in events] == [
        ("enter", "a"),
        ("zone_enter", "a"),
        ("zone_leave", "a"),
        ("zone_enter", "b"),
        ("cross", "b"),
        ("zone_leave", "b"),
        ("leave", "b"),
    ]
    assert {event["label"] for event in events} == {"person"}
    assert (events[4]["line"], events[4]["direction"], events[-1]["duration"]) == ("gate", "left", 1)


@pytest.mark.parametrize(("held", "enrolled", "named"), [("a", "ab", True), (None, "ab", False), ("a", "b", False)])
def test_a_leave_has_a_name_only_while_the_namer_holds_it_and_the_person_is_enrolled(held, enrolled, named):
    visits, events = recorded()
    visits.keep_names({"a", "b"})
    face = track(1, name="a")
    visits.update(seen(face, identified=[face]))
    face.name = held
    visits.keep_names(set(enrolled))
    visits.update(seen())
    assert [event["event"] for event in events] == ["enter", "identified", "leave"]
    assert bool(events[-1]["name"]) == named and (visits.last_person == "a") == ("a" in enrolled)


def test_a_repeating_fault_cannot_flood_the_log_or_hide_another(caplog, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(logs, "time", clock)
    for attempt in range(100):
        logs.fault_log.warning("%s: attempt %d", "door", attempt)
    logs.fault_log.warning("%s: attempt %d", "yard", 0)
    clock.monotonic = lambda: 601
    logs.fault_log.log(logging.WARNING, "%s: attempt %d", "door", 100)
    assert caplog.messages[2:] == [
        "door: attempt 2",
        "yard: attempt 0",
        "door: attempt 100 (97 like this were not logged)",
    ]
