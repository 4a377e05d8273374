"""Results as DataFrames."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray


def data_frame(columns: Sequence[tuple[str, NDArray[Any]]], index: Any = None, index_name: str | None = None) -> Any:
    import pandas

    frame = pandas.DataFrame(dict(enumerate(values for _, values in columns)), index)
    frame = frame.set_axis([name for name, _ in columns], axis=1)
    return frame.rename_axis(index_name) if index_name else frame
