import logging
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from sparsecade.detect.detections import Detection
from sparsecade.service import logs
from sparsecade.service.visits import Visits

BOX = (1, 2, 30, 30)


def track(number, *zones):
    return SimpleNamespace(id=number, box=BOX, score=0.9, zones=zones)


def recorded():
    events = []
    return Visits(["a", "b"], lambda kind, **fields: events.append(SimpleNamespace(kind=kind, **fields))), events


@given(st.lists(st.dictionaries(st.integers(1, 4), st.sets(st.sampled_from("ab")))))
def test_whatever_enters_leaves_once(frames):
    visits, events = recorded()
    for index, frame in enumerate(frames):
        visits.update([track(number, *sorted(zones)) for number, zones in frame.items()], index * 0.6)
        assert len(visits) == len(frame)
    visits.end_all("shutdown")
    inside = set()
    for event in events:
        key = (event.track, event.zone if event.kind.startswith("zone") else None)
        assert (key in inside) == event.kind.endswith("leave")
        inside ^= {key}
    assert not inside


def test_an_object_on_the_edge_of_a_zone_does_not_flicker():
    visits, events = recorded()
    for index in range(50):
        visits.update([track(1, "ab"[index % 2])], index / 10)
    assert visits.zone_counts() == {"a": 1, "b": 1}
    visits.update([track(1, "b")], 7)
    visits.update([], 8)
    assert [(event.kind, event.zone) for event in events] == [
        ("enter", "a"),
        ("zone_enter", "a"),
        ("zone_enter", "b"),
        ("zone_leave", "a"),
        ("zone_leave", "b"),
        ("leave", "b"),
    ]
    assert events[-1].duration == 8


def test_a_name_is_announced_once_and_can_be_forgotten():
    visits, events = recorded()
    visits.update([track(1)], 0)
    for _ in range(3):
        visits.identify([Detection(BOX, 0.9, 1, name="one"), Detection(BOX, 0.9, 2, name="unconfirmed")])
    assert visits.last_person == "one"
    visits.keep_names({"other"})
    visits.end_all("shutdown")
    assert [event.kind for event in events] == ["enter", "identified", "leave"]
    assert visits.last_person is None and not events[-1].name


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
