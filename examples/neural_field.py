"""Learn a photograph as a function of its pixels' places, with each encoder. It needs scikit-image."""

import numpy as np
from skimage import data, io, transform

import encogpy as eg

photograph = transform.resize(data.astronaut(), (256, 256))
places = np.indices((256, 256)).reshape(2, -1).T / 255
pixels = eg.Dataset(places, photograph.reshape(-1, 3))

pictures = []
for encoder in (None, eg.FourierFeatures(places), eg.HashGrid(places)):
    net = eg.FlatNetwork([2, 64, 64, 3], activation="relu", embedding=encoder, seed=0)
    eg.Trainer(net, pixels, method=eg.Adam(0.003), batch_size=1024, seed=0).iterate(30)
    pictures.append(net.predict(places).reshape(photograph.shape).clip(0, 1))
    decibels = -10 * np.log10(np.mean((pictures[-1] - photograph) ** 2))
    print(f"{type(encoder).__name__ if encoder else 'no encoder'}: PSNR {decibels:.1f} dB")

io.imsave("neural_field.png", np.rint(255 * np.hstack([*pictures, photograph])).astype(np.uint8))
