"""The result of a job that writes one file for people to look at."""

from dataclasses import dataclass

from napari_bptrans.progress import count


@dataclass(frozen=True)
class WrittenFile:
    """``failures`` name the pictures that it lacks."""

    kind: str
    path: str
    failures: list[str]

    def __str__(self) -> str:
        text = f"The {self.kind} is {self.path}."
        if self.failures:
            text += f" It lacks pictures, for {count(len(self.failures), 'failure')}."
        return text
