from concurrent.futures import Future

import pytest

from kubectl_raykueue import progress


@pytest.mark.parametrize("on_terminal", [True, False])
def test_progress_shows_only_on_a_terminal_and_is_wiped(monkeypatch, capsys, on_terminal):
    monkeypatch.setattr(progress, "_TICK_SECONDS", -1)
    monkeypatch.setattr("sys.stderr.isatty", lambda: on_terminal)
    assert list(progress.counting("ab", "Counting")) == ["a", "b"]
    shown = "\rCounting... 0 of 2\r\rCounting... 1 of 2\r\r" + " " * 18 + "\r"
    assert capsys.readouterr().err == (shown if on_terminal else "")


def test_a_slow_read_is_named_while_it_lasts(monkeypatch, capsys):
    reading = Future()
    monkeypatch.setattr(progress, "_TICK_SECONDS", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: reading.done() or not reading.set_result(7))
    assert progress.waiting_for(reading, "Reading") == 7
    assert capsys.readouterr().err.startswith("\rReading... 0s")
