"""What names a file."""

import os
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]
