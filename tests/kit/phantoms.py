"""A tiny made-up data set: two dark ovals, with blots for disease."""

import csv

import cv2
import numpy as np

NEW_CLASSES = ("mpox", "normal", "pneumonia")  # with a disease that the code has never heard of


def chest(rng, label, size=128):
    down, across = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j] + rng.normal(0, 0.03, (2, 1, 1))
    lungs = ((np.abs(across) - 0.42) / (0.26 + 0.1 * down)) ** 2 + ((down + 0.1) / rng.uniform(0.55, 0.65)) ** 2 < 1
    picture = 0.65 + 0.2 * down - 0.45 * lungs + cv2.resize(rng.normal(0, 0.03, (32, 32)), lungs.shape)
    for _ in range({"normal": 0, "pneumonia": 2}.get(label, 8)):
        spot = (down - rng.uniform(-0.3, 0.3)) ** 2 + (across - rng.choice([-0.42, 0.42])) ** 2
        picture += 0.3 * lungs * np.exp(-spot / 0.02)
    return cv2.convertScaleAbs(picture.clip(0, 1), alpha=255), lungs.astype(np.uint8) * 255


def opaque_chest(rng, right, left):
    """Each lung is whitened from its base up, a quarter for each point of extent. Also gives their boxes."""
    picture, lungs = chest(rng, "normal")
    size, rows, boxes = len(picture), np.flatnonzero(lungs.any(1)), []
    for start, extent in ((0, right), (size // 2, left)):
        if extent:
            patch = np.zeros_like(lungs)
            window = np.s_[rows[-extent * len(rows) // 4] :, start : start + size // 2]
            patch[window] = lungs[window]
            picture[patch > 0] += 50
            boxes.append(np.array(cv2.boundingRect(patch)) / size)
    return picture, boxes


def write_opacity_data(folder, patients=120):
    """Returns the manifest. A third of the patients have clear lungs."""
    rng = np.random.default_rng(1)
    with (folder / "opacity.csv").open("w", newline="") as file:
        manifest = csv.writer(file)
        manifest.writerow(["path", "patient", "lung_opacity", "right_extent", "left_extent", "opacity_boxes"])
        for number in range(patients):
            right, left = rng.integers(0, 4, 2) if number % 3 else (0, 0)
            picture, boxes = opaque_chest(rng, right, left)
            cv2.imwrite(str(folder / f"{number}.png"), picture)
            cell = "; ".join(" ".join(f"{edge:.3f}" for edge in box) for box in boxes)
            manifest.writerow([f"{number}.png", f"opaque{number}", int(bool(boxes)), right, left, cell])
    return folder / "opacity.csv"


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
