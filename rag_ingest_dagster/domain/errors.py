"""Errors, sorted by who has to act. Their messages are for people and never quote a document's text."""


class IngestError(Exception):
    """Base of every error that is shown without a traceback."""


class TerminalError(IngestError):
    """This input can never work. It marks one document or event, and the run goes on."""


class TransientError(IngestError):
    """A service is away. The step fails and is retried, and no document is blamed."""


class SuspectInputError(TransientError):
    """A service answered with an error that does not say whether the service or one of the inputs is at fault."""


class UnexpectedError(IngestError):
    """Stands for a library's own exception, whose message may quote text. Some one input may be its cause."""


class SetupError(IngestError):
    """A setting, an argument or the installation is wrong. The message says how to mend it."""


class DoubtError(IngestError):
    """For `doctor`: the part works, but something about it wants attention."""


class ResolveRequiredError(SetupError):
    """`subscribe()` was called on a `MediaIngestion` that has no resolver."""


class SkipError(IngestError):
    """A file holds nothing to index. The message is one of the `SkipReason` values."""
