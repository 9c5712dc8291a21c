"""Images and depth files."""

import io

import cv2
import numpy as np
import pytest
from helpers import street
from PIL import Image

import dcjax
from dcjax import InputError


def stored(path, array):
    assert cv2.imwrite(str(path), array)
    return path


@pytest.mark.parametrize(
    ("encoding", "metres"), [("kitti", 19.53), ("mm", 5), ("cm", 50), ("vkitti", 50)]
)
def test_units(encoding, metres, tmp_path):
    path = stored(tmp_path / "d.png", np.full((2, 3), 5000, np.uint16))
    depth = dcjax.read_depth(path, encoding)
    assert depth.dtype == np.float32
    np.testing.assert_allclose(depth, metres, atol=0.002)


@pytest.mark.parametrize("shape", [(2, 3), (2, 3, 3)])
def test_a_preview_is_not_depth(shape, tmp_path):
    with pytest.raises(InputError, match=r"preview\.png: holds uint8.*is one 16-bit channel"):
        dcjax.read_depth(stored(tmp_path / "preview.png", np.ones(shape, np.uint8)), "kitti")


@pytest.mark.parametrize("value", [0, 200])
def test_small_values_in_16_bits_are_depth(value, tmp_path):
    path = stored(tmp_path / "d.png", np.full((2, 3), value, np.uint16))
    assert (dcjax.read_depth(path, "kitti") == value / 256).all()


def test_the_sky_of_virtual_kitti_is_missing(tmp_path):
    path = stored(tmp_path / "d.png", np.array([[65535, 65534]], np.uint16))
    np.testing.assert_allclose(dcjax.read_depth(path, "vkitti"), [[0, 655.34]])


@pytest.mark.parametrize("alpha", [(), (255,)])
def test_carla(alpha, tmp_path):
    Image.fromarray(np.uint8([[(92, 143, 2, *alpha), (255, 255, 255, *alpha)]])).save(
        tmp_path / "d.png"
    )
    np.testing.assert_allclose(dcjax.read_depth(tmp_path / "d.png", "carla"), [[10, 0]], atol=1e-3)


def test_real_files(shared):
    formats = shared / "data" / "formats"
    assert dcjax.read_depth(formats / "vkitti2/depth_00000.png", "vkitti")[300, 600] == np.float32(
        10.33
    )
    carla = dcjax.read_depth(formats / "carla/depth_24bit.png", "carla")
    assert (carla[250, 200], carla[0, 200]) == pytest.approx((0.7697, 0), abs=1e-4)
    with pytest.raises(InputError, match="depth_preview_8bit"):
        dcjax.read_depth(formats / "carla/depth_preview_8bit.png", "carla")


def test_floats_that_are_no_depth_are_missing(tmp_path):
    values = np.array([[np.nan, np.inf, -np.inf, -1, 2.5]], np.float32)
    np.save(tmp_path / "d.npy", np.float64(values[..., None]))
    for path in (tmp_path / "d.npy", stored(tmp_path / "d.tiff", values)):
        assert dcjax.read_depth(path, "m").tolist() == [[0, 0, 0, 0, 2.5]]


def test_pickles_are_not_loaded(tmp_path):
    np.save(tmp_path / "d.npy", np.array([[{}]]))
    with pytest.raises(InputError, match=r"d\.npy: not a readable"):
        dcjax.read_depth(tmp_path / "d.npy", "m")


@pytest.mark.parametrize(
    ("encoding", "step"),
    [("kitti", 1 / 256), ("mm", 1e-3), ("cm", 0.01), ("vkitti", 0.01), ("carla", 7e-5), ("m", 0)],
)
def test_round_trip(encoding, step, rng, tmp_path):
    depth = np.float32(rng.uniform(0.1, 60, (9, 7)) * (rng.random((9, 7)) < 0.5))
    path = tmp_path / ("tiefe ü.npy" if encoding == "m" else "tiefe ü.png")
    dcjax.write_depth(path, depth, encoding)
    np.testing.assert_allclose(dcjax.read_depth(path, encoding), depth, atol=0.51 * step)


@pytest.mark.parametrize(
    ("value", "encoding"),
    [
        (-0.1, "kitti"),
        (300, "kitti"),
        (1e-4, "kitti"),
        (np.inf, "kitti"),
        (70, "mm"),
        (655.35, "vkitti"),
    ],
)
def test_what_does_not_fit_is_refused_and_nothing_is_lost(value, encoding, tmp_path):
    (path := tmp_path / "d.png").write_bytes(b"earlier")
    with pytest.raises(InputError, match=r"d\.png: 1 values.*do not fit"):
        dcjax.write_depth(path, np.array([[0, value]]), encoding)
    assert [p.read_bytes() for p in tmp_path.iterdir()] == [b"earlier"]


def test_images_as_people_save_them(tmp_path):
    image = Image.fromarray(street(0).rgb).quantize(64)
    rgb, exif = np.asarray(image.convert("RGB")), Image.Exif()
    exif[0x0112] = 6  # "Rotate to view", which the calibration knows nothing of.
    image.save(tmp_path / "palette.png")
    image.convert("RGBA").save(tmp_path / "alpha.PNG")
    image.convert("RGB").save(tmp_path / "turned.png", exif=exif)
    image.convert("RGB").save(tmp_path / "plain.bmp")
    image.convert("RGB").save(tmp_path / "scan.tif", compression="tiff_lzw")
    stored(tmp_path / "deep.png", rgb[..., ::-1].astype(np.uint16) * 257)
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(dcjax.read_image(path), rgb, path.name)
    image.convert("L").save(tmp_path / "grey.jpg", exif=exif)
    assert dcjax.read_image(tmp_path / "grey.jpg").shape == rgb.shape


@pytest.mark.parametrize("kind", ["png", "jpeg"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.7])
def test_a_cut_off_image_is_named(kind, kept, tmp_path):
    Image.fromarray(street(0).rgb).save(whole := io.BytesIO(), kind, quality=99)
    (path := tmp_path / f"cut.{kind}").write_bytes(whole.getvalue()[: int(kept * whole.tell())])
    with pytest.raises(InputError, match=rf"cut\.{kind}: .*damaged"):
        dcjax.read_image(path)


def test_missing_and_oversized_files(tmp_path):
    with pytest.raises(InputError, match=r"gone\.png: No such file"):
        dcjax.read_image(tmp_path / "gone.png")
    Image.new("1", (7000, 7000)).save(tmp_path / "huge.png")
    with pytest.raises(InputError, match=r"huge\.png: 49,000,000 pixels; the limit"):
        dcjax.read_depth(tmp_path / "huge.png")
