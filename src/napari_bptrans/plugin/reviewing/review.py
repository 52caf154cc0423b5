"""All that a reviewer can do, each under its key. To add a key, add a line to `Review.actions`."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QWidget

from napari_bptrans.errors import BPTransError
from napari_bptrans.plugin.reviewing.frame_actions import FrameActions
from napari_bptrans.plugin.reviewing.grid import Grid
from napari_bptrans.plugin.reviewing.keys import KeyAction
from napari_bptrans.plugin.reviewing.lesion_actions import LesionActions
from napari_bptrans.plugin.reviewing.player import Player
from napari_bptrans.plugin.reviewing.procedure_watch import ProcedureWatch
from napari_bptrans.plugin.reviewing.thumbnails import Thumbnails
from napari_bptrans.plugin.reviewing.tools import Tool, Tools
from napari_bptrans.plugin.session.workspace import Workspace
from napari_bptrans.review.editor import Undone
from napari_bptrans.review.marks import Mark


class Review(QObject):
    """``parent`` holds its dialogs, and ``do`` runs an action and shows its failure."""

    said = Signal(str)

    def __init__(self, workspace: Workspace, parent: QWidget, do: Callable[..., None]) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self.thumbnails, self.watch = Thumbnails(), ProcedureWatch(workspace)
        self.frames = FrameActions(workspace, self.watch)
        self.lesions = LesionActions(workspace, self.watch, parent)
        self.tools, self.player = Tools(workspace), Player(workspace)
        self.grid = Grid(workspace, self.thumbnails, do)
        for part in (workspace, self.frames, self.lesions, self.tools, self.grid):
            part.said.connect(self.said)
        self.lesions.outline_wanted.connect(self._take_click_tool)
        self.grid.marked.connect(self.frames.forget_queue)
        workspace.replayed.connect(self._show_undone)
        workspace.layers.closed.connect(self.thumbnails.forget)

    def actions(self) -> dict[str, KeyAction]:
        """Of these keys napari uses only the arrows, and for the same thing."""
        frames, lesions, watch = self.frames, self.lesions, self.watch
        mark, mark_episode, keep_playing = frames.mark, frames.mark_episode, self.keep_playing
        once: dict[str, tuple[str, str, Callable[[], object]]] = {
            "Y": (
                "Polyp",
                "This lesion is a real polyp. Its outlines stay the model's.",
                partial(keep_playing, partial(lesions.judge, is_polyp=True)),
            ),
            "R": (
                "Reject",
                "This is no polyp. Its masks go, but for your corrections.",
                partial(keep_playing, partial(lesions.judge, is_polyp=False)),
            ),
            "D": ("Doubtful", "Go to this lesion's most doubtful frame.", lesions.show_doubtful),
            "I": ("Facts…", "Size, Paris class, location, light, histology.", lesions.describe),
            "Shift-M": ("Merge…", "Another lesion is this same polyp.", lesions.merge),
            "Shift-S": ("Split", "From the frame on screen, it is another polyp.", lesions.split),
            "Shift-F": ("Finish", "Mark this source as finished, and go on.", lesions.finish),
            "Shift-P": ("Play", "Loop this episode at its own speed.", self.toggle_playing),
            "T": ("Grid", "Judge a page of frames at a glance.", self.toggle_grid),
            "H": (
                "Back to prediction",
                "The review stays in the history.",
                partial(mark, Mark.PREDICTION),
            ),
            "G": (
                "Range",
                "The next K, N, U or H covers from here to there.",
                frames.toggle_range,
            ),
            "W": (
                "Brush or points",
                "Switch between painting and dragging.",
                lambda: self.tools.swap_brush_and_points(watch.session),
            ),
            "Shift-W": ("Click", Tool.CLICK.value, partial(self.toggle_tool, Tool.CLICK)),
            "Shift-G": ("Propagate", "Learn this mask, and carry it on.", frames.propagate),
            "Shift-K": (
                "Accept this episode's outlines",
                "And go to the next episode.",
                partial(mark_episode, Mark.ACCEPT),
            ),
            "Shift-N": (
                "This episode shows no polyp",
                "And go to the next episode.",
                partial(mark_episode, Mark.NO_POLYP),
            ),
            "Q": ("Next in queue", "Go to the frame most worth a look.", frames.next_in_queue),
        }
        repeating = {
            "K": ("Accept", "Keep this frame's mask, and go on.", partial(mark, Mark.ACCEPT)),
            "N": ("No polyp", "Empty this frame's mask, and go on.", partial(mark, Mark.NO_POLYP)),
            "U": ("Unusable", "Leave out of training and exports.", partial(mark, Mark.UNUSABLE)),
            "J": ("Next episode", "", partial(keep_playing, partial(frames.jump, 1))),
            "Shift-J": ("Previous episode", "", partial(keep_playing, partial(frames.jump, -1))),
            "Down": ("Next card", "", partial(keep_playing, partial(lesions.step, 1))),
            "Up": ("Previous card", "", partial(keep_playing, partial(lesions.step, -1))),
            "Right": ("Next frame", "", partial(frames.step, 1)),
            "Left": ("Previous frame", "", partial(frames.step, -1)),
        }
        actions = {key: KeyAction(*entry) for key, entry in once.items()}
        return actions | {key: KeyAction(*entry, repeats=True) for key, entry in repeating.items()}

    def keep_playing(self, move: Callable[[], object]) -> None:
        """If a loop was playing, so does the one that a move leads to."""
        was_playing = self.player.is_playing
        if was_playing:
            self.watch.session.go_to(self.watch.session.judged_index)
        move()
        if was_playing and self.tools.held is not Tool.CLICK:
            self.player.play(self.watch.session)

    def toggle_playing(self) -> None:
        if self.player.is_playing:
            self.player.stop()
        elif reason := self.watch.session.why_out_of_sight():
            raise BPTransError(reason)
        else:
            self.player.play(self.watch.session)

    def toggle_tool(self, tool: Tool) -> None:
        self.player.stop()
        self.tools.toggle(self.watch.session, tool)

    def _take_click_tool(self) -> None:
        self.tools.take(self.watch.session, Tool.CLICK)

    def toggle_grid(self) -> None:
        if self.grid.is_open:
            self.grid.put_away()
        else:
            self.player.stop()
            self._workspace.autosave.call(lambda: None)
            self.grid.bring_up(self.watch.session)

    def _show_undone(self, undone: Undone) -> None:
        self.player.stop()
        session = self._workspace.current
        if session is None:
            return
        if self.grid.is_open:
            indices = [session.stack.index(key) for key in undone.frames]
            self.grid.show_frames_again([index for index in indices if index is not None])
        elif undone.lesions:
            self.lesions.show_lesion(undone.lesions[0])

    def put_away(self) -> None:
        self.tools.click.put_down()
        self.player.stop()
        self.grid.put_away()
