"""Every event arrives, through outages, reloads, stops and kills."""

from service_faults import OUTAGES, RELOADS, FaultRun
from service_peers import Receiver, Replay, free_port, until


def test_no_event_is_lost_in_a_seeded_run_of_faults(tmp_path, scene, closing):
    walk = [scene(0.15 + 0.035 * step) for step in range(20)]
    camera = closing(Replay([*walk, *[scene()] * 20, *walk[::-1], *[scene()] * 20], fps=20))
    run = closing(FaultRun(tmp_path, camera, seed=1))
    until(lambda: any(event["event"] == "cross" for event in run.printed()))
    faults = run.random.sample(OUTAGES + RELOADS, 9)
    for turn, interruption in enumerate(("kill", "terminate", "kill")):
        run.suffer(faults[turn::3], interruption, seconds=2.5)
    assert run.finish() == []


def test_after_a_kill_during_an_outage_the_track_enters_late_and_leaves(spawn, stream, scene, closing):
    port = free_port()
    text = f'cameras.door.source = "{stream.url}"\nwebhook = {{url = "http://127.0.0.1:{port}", max_delay = 0.1}}'
    entered = (first := spawn(text)).wait_for("enter")
    first.kill()
    stream.show(scene())
    receiver = closing(Receiver(port=port))
    left = spawn(text).wait_for("leave")
    until(lambda: len(receiver.accepted) == 2)
    assert receiver.accepted[0] == entered | {"late": True} and receiver.accepted[1]["id"] == left["id"]
    assert (left["reason"], left["track"], left["label"]) == ("crash", entered["track"], "face")
