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


class SettingsError(BPTransError):
    """A recipe or an option holds a value that cannot be used."""


class TrainingError(BPTransError):
    """Training cannot start or go on."""


class PromptError(BPTransError):
    """A click, a box or a mask cannot be used, and nothing was changed."""
