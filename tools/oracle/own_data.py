"""Writes tests/fixtures/own_data: arrays as NumPy saves them, and images with what Pillow sees.

Every .npz holds the same six 4x4 colour images, whose values count up channels-last, modulo 128.
"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from safetensors.numpy import save_file

FOLDER = Path(__file__).resolve().parents[2] / "tests" / "fixtures" / "own_data"


def write_arrays() -> None:
    x = np.arange(6 * 4 * 4 * 3).reshape(6, 4, 4, 3) % 128
    y = np.array([0, 1, 2, 1, 2, 0])
    first = x.transpose(0, 3, 1, 2)
    one_hot = np.asfortranarray(np.eye(3, dtype="<f2")[y])
    names = np.array(["ant", "bee", "éléphant"], dtype=">U9")[y]
    variants = {
        "keras": (x.astype("u1"), y.astype("u1")),
        "channels_first": (first.astype("<f4", order="C"), y * 10 - 5),
        "fortran_big_endian": (first.astype(">f8", order="F"), y.astype(">i2")),
        "half_one_hot": (x.astype("<f2"), one_hot),
        "named": (x.astype(">i4"), names),
    }
    for name, (inputs, labels) in variants.items():
        order = "F" if name in ("fortran_big_endian", "half_one_hot") else "C"
        parts = {"x_train": inputs[:4], "y_train": labels[:4]}
        parts |= {"x_test": inputs[4:], "y_test": labels[4:]}
        save = np.savez if name == "keras" else np.savez_compressed
        save(FOLDER / name, **{key: part.copy(order=order) for key, part in parts.items()})
    images, column = x.astype("u1"), y.astype("u1")[:, None]
    np.savez_compressed(
        FOLDER / "medmnist",
        train_images=images[:4],
        val_images=images[:1],
        test_images=images[4:],
        train_labels=column[:4],
        val_labels=column[:1],
        test_labels=column[4:],
    )


def write_images() -> None:
    random = np.random.default_rng(0)
    rgba = Image.fromarray(random.integers(0, 256, (5, 7, 4), dtype="u1"))
    rgb = rgba.convert("RGB")
    grey = rgb.convert("L")
    files = {
        "rgb.png": rgb,
        "rgba.png": rgba,
        "grey.png": grey,
        "grey_alpha.png": rgba.convert("LA"),
        "bits.png": grey.convert("1"),
        "palette.png": rgba.quantize(8),
        "deep.png": Image.fromarray(np.asarray(grey).astype("u2") * 257),
        "grey.jpg": grey,
        "cmyk.jpg": rgb.convert("CMYK"),
    }
    files |= {f"turned{orientation}.jpg": rgb for orientation in range(1, 9)}

    seen = {}
    for name, image in files.items():
        exif = Image.Exif()
        if name.startswith("turned"):
            exif[0x112] = int(name[6])
            exif.endian = "<>"[exif[0x112] % 2]
        image.save(FOLDER / name, exif=exif, optimize=True, progressive=name == "turned3.jpg")
        read = grey if name == "deep.png" else ImageOps.exif_transpose(Image.open(FOLDER / name))
        flat = Image.alpha_composite(Image.new("RGBA", read.size, "white"), read.convert("RGBA"))
        seen[name] = np.asarray(flat.convert("RGB"))
    for name, size in {"smaller": (3, 2), "larger": (9, 11)}.items():
        seen[name] = np.asarray(rgb.resize(size, Image.Resampling.BILINEAR))
    save_file(seen, FOLDER / "seen.safetensors")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    write_arrays()
    write_images()
