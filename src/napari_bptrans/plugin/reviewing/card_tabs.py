"""The Lesions and Misses tabs, and the line above them that says what is left."""

from collections.abc import Callable
from functools import partial

from qtpy.QtWidgets import QWidget

from napari_bptrans.plugin.reviewing.cards import CardList, lesion_face, miss_face
from napari_bptrans.plugin.reviewing.keys import Keys
from napari_bptrans.plugin.reviewing.review import Review
from napari_bptrans.plugin.widgets.controls import button, column, row
from napari_bptrans.progress import count
from napari_bptrans.review.near_misses import NearMiss
from napari_bptrans.review.procedure import Procedure


class CardTabs:
    def __init__(self, review: Review, keys: Keys, do: Callable[..., None]) -> None:
        self._review, self._watch = review, review.watch
        self._procedure: Procedure | None = None
        self.lesions, self.misses = CardList(review.thumbnails), CardList(review.thumbnails)
        self.lesions.picked.connect(partial(do, self._pick_lesion))
        self.misses.picked.connect(partial(do, self._pick_miss))
        verdicts = row(keys.button("Y"), keys.button("R"), keys.button("D"))
        edits = row(keys.button("I"), keys.button("Shift-M"), keys.button("Shift-S"))
        self.lesions_tab: QWidget = column(self.lesions, verdicts, edits)
        answers = row(
            button("Polyp (Y)", "Outline it with a click.", partial(keys.press, "Y")),
            button("None (R)", "This frame has no polyp.", partial(keys.press, "R")),
            button("Show more", "The next likeliest.", self._watch.show_more_misses),
        )
        self.misses_tab: QWidget = column(self.misses, answers)

    def _pick_lesion(self, place: int, frame: int) -> None:
        if procedure := self._watch.procedure:
            show = partial(self._review.lesions.show_card, procedure.cards[place], frame)
            self._review.keep_playing(show)

    def _pick_miss(self, _: int, frame: int) -> None:
        self._review.keep_playing(partial(self._watch.session.go_to, frame))

    def show(self) -> None:
        watch, procedure = self._watch, self._watch.procedure
        cards, misses = procedure.cards if procedure else [], watch.misses
        if procedure is not self._procedure or len(misses) != len(self.misses.faces):
            self._procedure = procedure
            self.lesions.show_faces([lesion_face(procedure.stack, x) for x in cards if procedure])
            self.misses.show_faces([miss_face(procedure.stack, x) for x in misses if procedure])
            self.lesions.empty_text, self.misses.empty_text = _empty_texts(procedure)
        chosen, chosen_miss = watch.chosen, watch.chosen_miss
        self.lesions.choose_row(next((n for n, x in enumerate(cards) if x is chosen), -1))
        self.misses.choose_row(misses.index(chosen_miss) if chosen_miss else -1)


def _empty_texts(procedure: Procedure | None) -> tuple[str, str]:
    if procedure is None:
        return "", ""
    if not procedure.is_segmented:
        text = "Nothing here is segmented yet. Go to Segment polyps, and press Segment all frames."
        return text, text
    if procedure.source.is_still:
        return (
            "This still has no mask. If it shows a polyp, press Shift+W and click it.",
            "For stills, press T and choose those with no mask.",
        )
    return (
        "The model found no polyp in this video. Look through Misses, then press Finish.",
        "The model came near to no other polyp here. Press Finish once the lesions are judged.",
    )


def what_is_left(procedure: Procedure, misses: list[NearMiss]) -> str:
    parts = []
    if procedure.source.is_still:
        if procedure.unreviewed:
            parts.append(f"{count(procedure.unreviewed, 'still')} to review")
    else:
        if procedure.unjudged:
            parts.append(f"{count(len(procedure.unjudged), 'lesion')} to judge")
        if unchecked := sum(not miss.is_checked for miss in misses):
            parts.append(f"{count(unchecked, 'miss', 'misses')} to check")
    if procedure.to_correct:
        parts.append(f"{procedure.to_correct:,} to correct")
    if procedure.unseen:
        parts.append(f"{count(procedure.unseen, 'frame')} to segment")
    if procedure.finished:
        parts.insert(0, str(procedure.finished))
    return ", ".join(parts) or "nothing is left"
