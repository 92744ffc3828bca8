"""The errors that users meet. The command line prints each as one line, with exit status 1, or 2 for an option."""


class SparsecadeError(Exception):
    """A failure whose message names the cause and, where there is one, the remedy."""


class InputError(SparsecadeError, ValueError):
    """A file, array or setting that cannot be used."""


class OptionError(InputError):
    """Arguments that are wrong, whatever the files hold."""


class MissingExtraError(SparsecadeError):
    """A feature needs libraries that a plain install leaves out."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the '{extra}' extra. In the sparsecade folder, run: pip install '.[{extra}]'"
        )
