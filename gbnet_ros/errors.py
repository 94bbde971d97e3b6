"""The errors that a user can mend. Each message is one line: the cause, then the remedy."""


class GbnetError(Exception):
    """Base of every refusal."""


class InputError(GbnetError):
    """A cloud, file, bag or data set cannot be read."""


class OutputError(GbnetError):
    """A result cannot be written."""


class ConfigError(GbnetError):
    """A setting or recipe is unknown or out of range."""


class ModelError(GbnetError):
    """A bundle, checkpoint or back end cannot be used."""


class UnavailableError(ModelError):
    """This machine lacks the GPU or the library that a back end needs."""
