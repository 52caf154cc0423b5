"""Failures that a user can act on. Each message names the file, the cause and the next step."""


class BPTransError(Exception):
    """Base of every expected failure.

    It must not derive from ``RuntimeError``, which napari's workers swallow.
    """


class SourceError(BPTransError):
    """A video, image, mask or array cannot be used."""


class UnreadableError(SourceError):
    """A path cannot be looked at, so nobody knows whether anything is there."""


class ModelError(BPTransError):
    """A model is missing, damaged or of another kind."""


class DeviceError(BPTransError):
    """The chosen device is absent or out of memory."""


class ProjectError(BPTransError):
    """A project cannot be opened, written or exported."""


class LockedError(ProjectError):
    """Another program is holding a project, or its disk is slow to answer."""


class DamagedMaskError(ProjectError):
    """One stored mask cannot be decoded. The rest of the project may be whole."""


class UnknownSourceError(ProjectError, KeyError):
    """A project has no source of that name."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put it in quotes.


class FrameIndexError(BPTransError, IndexError):
    """A source has no frame with that index."""


class NothingDoneError(BPTransError):
    """Every input of a job failed. ``result`` is its summary, which lists them."""

    def __init__(self, message: str, result: object = None) -> None:
        super().__init__(message)
        self.result = result


class LeftOutWarning(UserWarning):
    """A job finished without some of its inputs. Its result lists them under ``failures``."""


class SettingsError(BPTransError):
    """A recipe or an option holds a value that cannot be used."""


class TrainingError(BPTransError):
    """Training cannot start or go on."""


class PromptError(BPTransError):
    """A click, a box or a mask cannot be used, and nothing was changed."""
