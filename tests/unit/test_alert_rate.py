"""Alerts take turns, and a storm of them is cut short."""

from agent_exchange._broker import background
from agent_exchange._broker.core import Alert, Need
from agent_exchange._system.home import Home


def test_three_alerts_go_in_each_second_and_none_waits_long(monkeypatch, tmp_path):
    now, delays = 100, []
    monkeypatch.setattr(background.time, "monotonic", lambda: now)
    monkeypatch.setattr(background, "_on_thread", lambda _, delay: delays.append(delay))
    world, alert = background.Background(Home.at(tmp_path)), Alert(Need.MAIL, "web", "web wrote to you", None, None)
    for _ in range(100):
        world.alert(alert)
    assert delays == [second for second in range(6) for _ in range(3)]
    now += 6
    world.alert(alert)
    assert delays[18:] == [0]
