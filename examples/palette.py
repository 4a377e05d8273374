"""Reduce a photograph to a few colours with k-means. It needs matplotlib, whose sample picture is the default."""

import argparse

import numpy as np
from matplotlib import cbook, image

from encogpy.cluster import KMeans

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("picture", nargs="?", default=cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
parser.add_argument("--colours", type=int, default=16)
options = parser.parse_args()

picture = np.atleast_3d(image.imread(options.picture))[..., :3]
pixels = picture.reshape(-1, picture.shape[2]) / (255 if picture.dtype == np.uint8 else 1)
model = KMeans(options.colours, n_init=3, random_state=0).fit(pixels)

reduced = model.cluster_centers_[model.labels_].reshape(picture.shape)
image.imsave("palette.png", reduced.clip(0, 1).squeeze(), cmap="gray")
psnr = -10 * np.log10(model.inertia_ / pixels.size)
print(f"{len(pixels):,} pixels in {options.colours} colours: PSNR {psnr:.1f} dB. Wrote palette.png.")
