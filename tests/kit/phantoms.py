"""A tiny made-up data set: two dark ovals, with blots for disease."""

import csv

import cv2
import numpy as np


def chest(rng, label, size=128):
    down, across = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j] + rng.normal(0, 0.03, (2, 1, 1))
    lungs = ((np.abs(across) - 0.42) / (0.26 + 0.1 * down)) ** 2 + ((down + 0.1) / rng.uniform(0.55, 0.65)) ** 2 < 1
    picture = 0.65 + 0.2 * down - 0.45 * lungs + cv2.resize(rng.normal(0, 0.03, (32, 32)), lungs.shape)
    for _ in range({"normal": 0, "pneumonia": 2}.get(label, 8)):
        spot = (down - rng.uniform(-0.3, 0.3)) ** 2 + (across - rng.choice([-0.42, 0.42])) ** 2
        picture += 0.3 * lungs * np.exp(-spot / 0.02)
    return cv2.convertScaleAbs(picture.clip(0, 1), alpha=255), lungs.astype(np.uint8) * 255


def write_data(folder, *, patients=40, labels=("normal", "pneumonia", "covid"), mark=None):
    """`mark` names a class that gets a bright square in its top left corner. Returns the manifest."""
    rng = np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "manifest.csv").open("w", newline="") as file:
        manifest = csv.writer(file)
        manifest.writerow(["path", "label", "patient", "mask"])
        for name, label in ((f"{label}{number}", label) for label in labels for number in range(patients)):
            picture, lungs = chest(rng, label)
            if label == mark:
                picture[4:9, 4:9] = 255
            cv2.imwrite(str(folder / f"{name}.png"), picture)
            cv2.imwrite(str(folder / f"{name}-mask.png"), lungs)
            manifest.writerow([f"{name}.png", label, name, f"{name}-mask.png"])
    return folder / "manifest.csv"
