"""k-means on any OpenCL device, with scikit-learn's conventions."""

from encogpy.cluster.kmeans import KMeans
from encogpy.cluster.patch_kmeans import PatchKMeans

__all__ = ["KMeans", "PatchKMeans"]
