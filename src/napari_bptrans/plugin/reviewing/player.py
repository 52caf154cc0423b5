"""Plays a stretch of the video on screen in a loop, at its own speed."""

import time

import numpy as np
from qtpy.QtCore import QObject, Qt, QTimer, Signal

from napari_bptrans.errors import BPTransError
from napari_bptrans.plugin.layers.layer_session import LayerSession
from napari_bptrans.plugin.session.workspace import Workspace

_TICK_MS = 10
_MARGIN_SECONDS = 0.5  # Before and after an episode.
_AROUND_SECONDS = 2.0  # On each side of a frame that is in no episode.
_LONGEST_WAIT = 0.25  # For a frame. After that the clock stops, as when the loop seeks its start.


class Player(QObject):
    """Frames are dropped if the machine cannot keep up. Any other move or a click stops it."""

    changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._session: LayerSession | None = None
        self.frames = range(0)
        self._seconds = self._ticked = self._shown_at = 0.0
        self._asked = self._shown = -1
        self._timer = QTimer(self)
        self._timer.setTimerType(Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._tick)

    @property
    def is_playing(self) -> bool:
        return self._session is not None

    def play(self, session: LayerSession) -> None:
        """The episode on screen, or else the seconds around the frame."""
        self.stop()
        stack, index = session.stack, session.index
        source, start = stack.source(index), index - session.key.frame
        if source.is_still:
            raise BPTransError("A still cannot be played.")
        times = stack.times[start : start + source.frames]
        first, last, margin = index, index, _AROUND_SECONDS
        for episode in stack.episodes():
            if episode.first <= index <= episode.last:
                first, last, margin = episode.first, episode.last, _MARGIN_SECONDS
        self.frames = range(
            start + int(np.searchsorted(times, stack.times[first] - margin)),
            start + int(np.searchsorted(times, stack.times[last] + margin, "right")),
        )
        self._session, self._seconds, self._asked = session, float(stack.times[index]), index
        self._ticked = self._shown_at = time.monotonic()
        session.played_from = index
        session.interrupted.connect(self.stop)
        self._timer.start(_TICK_MS)
        self.changed.emit()

    def stop(self) -> None:
        if self._session is not None:
            session, self._session = self._session, None
            self._timer.stop()
            session.interrupted.disconnect(self.stop)
            session.played_from = None
            session.stay()
            self.changed.emit()

    def _tick(self) -> None:
        session, now = self._session, time.monotonic()
        if session is None or session is not self._workspace.current:
            self.stop()
            return
        if session.index == self._asked or session.index != self._shown:
            self._shown, self._shown_at = session.index, now
        if now - self._shown_at < _LONGEST_WAIT:
            self._seconds += now - self._ticked
        self._ticked = now
        times = session.stack.times[self.frames.start : self.frames.stop]
        if self._seconds > times[-1] + (times[-1] - times[0]) / max(len(times) - 1, 1):
            self._seconds = float(times[0])
        index = self.frames[max(int(np.searchsorted(times, self._seconds, "right")) - 1, 0)]
        if index != self._asked:
            self._asked = index
            session.seek(index)
