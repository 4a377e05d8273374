"""How messages name an option: as the keyword, the flag or the estimator's parameter that their reader would type."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

_NO_VALUE = object()


@dataclass(frozen=True)
class Keywords:
    """The spelling for a Python caller. `renamed` holds the caller's name for each option that it calls otherwise."""

    renamed: Mapping[str, str] = field(default_factory=dict)

    def name(self, keyword: str) -> str:
        return self.renamed.get(keyword, keyword)

    def mention(self, keyword: str) -> str:
        return f"`{self.name(keyword)}=`"

    def setting(self, keyword: str, value: object) -> str:
        return f"{self.name(keyword)}={value!r}"

    def step(self, call: str, keyword: str) -> str:
        return call


class Flags(Keywords):
    """The spelling for the command line."""

    def name(self, keyword: str) -> str:
        return "--" + super().name(keyword).replace("_", "-")

    def mention(self, keyword: str) -> str:
        return self.name(keyword)

    def step(self, call: str, keyword: str) -> str:
        return self.name(keyword)

    def setting(self, keyword: str, value: object) -> str:
        if isinstance(value, bool):
            return self.name(keyword if value else f"no_{keyword}")
        text = str(value)
        return f"{self.name(keyword)} {text!r}" if text in ",.;" else f"{self.name(keyword)} {shlex.quote(text)}"


_spelling: ContextVar[Keywords] = ContextVar("spelling", default=Keywords())  # noqa: B039, since it is frozen


def option(keyword: str, value: object = _NO_VALUE) -> str:
    """An option, or an option with its value, as the reader of a message would type it.

    Call it where the message is made, never at import: the reader is only known then.

    >>> option("skip_rows"), option("task", "regression"), option("header", False)
    ('`skip_rows=`', "task='regression'", 'header=False')
    >>> with spelt_as(Flags()):
    ...     option("skip_rows"), option("task", "regression"), option("header", False)
    ('--skip-rows', '--task regression', '--no-header')
    """
    spelling = _spelling.get()
    return spelling.mention(keyword) if value is _NO_VALUE else spelling.setting(keyword, value)


def option_name(keyword: str) -> str:
    """An option's bare name, to be the subject of a sentence: `batch_size`, or `--batch-size`."""
    return _spelling.get().name(keyword)


def call_or_flag(call: str, keyword: str) -> str:
    """A step that is a call of its own in Python, and a flag on the command line."""
    return _spelling.get().step(call, keyword)


@contextmanager
def spelt_as(spelling: Keywords) -> Iterator[None]:
    """Name options in this way within the block. Other threads keep their own spelling."""
    token = _spelling.set(spelling)
    try:
        yield
    finally:
        _spelling.reset(token)
