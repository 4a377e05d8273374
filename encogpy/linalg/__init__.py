"""Matrix products in any type and many small systems at once, on any OpenCL device. Arrays go in and come out.

Each function takes `device` as a Trainer does, and a `Profile()` to which it adds its times.
"""

from encogpy.linalg.elementwise import add
from encogpy.linalg.least_squares import Solutions, lstsq
from encogpy.linalg.pairings import shift_pairs
from encogpy.linalg.products import bit_intersections, matmul
from encogpy.linalg.shifts import Shifts, solve_shifts

__all__ = ["Shifts", "Solutions", "add", "bit_intersections", "lstsq", "matmul", "shift_pairs", "solve_shifts"]
