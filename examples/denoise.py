"""Train a network to denoise patches with each of four losses, and score it on photographs that it has not seen.

It needs scikit-image, for its sample photographs and its scores.
"""

import argparse

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from skimage import color, data, metrics

import encogpy as eg

SIDE, NOISE = 11, 0.1
SIGMAS = (0.5, 1, 2, 4)
LOSSES = {
    "L2": "mse",
    "L1": "l1",
    "MS-SSIM": eg.MSSSIM((SIDE, SIDE), sigmas=SIGMAS),
    "mix": eg.MixLoss((SIDE, SIDE), sigmas=SIGMAS),
}


def photograph(name: str) -> np.ndarray:
    picture = getattr(data, name)()
    return color.rgb2gray(picture) if picture.ndim == 3 else picture / 255


def patches_of(picture: np.ndarray) -> np.ndarray:
    return sliding_window_view(picture.astype(np.float32), (SIDE, SIDE)).reshape(-1, SIDE * SIDE)


def denoised(net: eg.FlatNetwork, noisy: np.ndarray, device: str) -> np.ndarray:
    """Each pixel is a mean of the patches that cover it, weighted towards their centres."""
    margin, (height, width) = SIDE - 1, noisy.shape
    outputs = eg.predict(net, patches_of(np.pad(noisy, margin, "reflect")) - 0.5, device)
    outputs = outputs.reshape(height + margin, width + margin, SIDE, SIDE)
    window = np.outer(*[np.exp(-np.square(np.arange(SIDE) - SIDE // 2) / 8)] * 2)
    parts = (
        window[i, j] * outputs[margin - i :, margin - j :, i, j][:height, :width] for i, j in np.ndindex(SIDE, SIDE)
    )
    return (sum(parts) / window.sum()).clip(0, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--patches", type=int, default=400_000)
    parser.add_argument("--epochs", type=int, default=10, help="at each of three learning rates")
    options = parser.parse_args()
    random = np.random.default_rng(0)
    names = ("astronaut", "coffee", "rocket", "brick", "text")
    clean = np.vstack([random.choice(patches_of(photograph(name)), options.patches // len(names)) for name in names])
    train = eg.Dataset(clean - 0.5 + NOISE * random.standard_normal(clean.shape, np.float32), clean)
    unseen = [photograph(name) for name in ("camera", "chelsea", "coins")]
    noisy = [picture + random.normal(0, NOISE, picture.shape) for picture in unseen]

    def train_on(loss: str | eg.MSSSIM | eg.MixLoss, net: eg.FlatNetwork, *rates: float) -> eg.FlatNetwork:
        for rate in rates:
            settings = {"loss": loss, "method": eg.Adam(rate), "batch_size": 256, "seed": 0}
            eg.Trainer(net, train, device=options.device, **settings).iterate(options.epochs)
        return net

    def report(name: str, results: list[np.ndarray]) -> None:
        psnr, ssim = (
            np.mean([score(*pair, data_range=1) for pair in zip(unseen, results, strict=True)])
            for score in (metrics.peak_signal_noise_ratio, metrics.structural_similarity)
        )
        print(f"{name:8} PSNR {psnr:.2f} dB  SSIM {ssim:.4f}", flush=True)

    report("noisy", noisy)
    # SSIM is a product, and can settle where two factors are negative. So all four go on from one start made by L2.
    start = train_on("mse", eg.FlatNetwork([SIDE * SIDE, 256, 256, SIDE * SIDE], activation="relu", seed=0), 1e-3)
    for name, loss in LOSSES.items():
        net = train_on(loss, start.copy(), 3e-4, 5e-5)
        report(name, [denoised(net, picture, options.device) for picture in noisy])


if __name__ == "__main__":
    main()
