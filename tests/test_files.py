"""Images and depth files."""

import io
import json

import cv2
import numpy as np
import pytest
from helpers import STORED, street
from PIL import Image

import dcjax
from dcjax import InputError
from dcjax.io.depth import SUFFIXES, find_encoding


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


@pytest.mark.parametrize("encoding", ["kitti", "mm", "cm", "vkitti"])
def test_a_saturated_pixel_is_missing(encoding, tmp_path):
    path = stored(tmp_path / "d.png", np.array([[65535, 65534]], np.uint16))
    assert (dcjax.read_depth(path, encoding) > 0).tolist() == [[False, True]]


def test_the_unit_of_integers_is_never_guessed(trees, tmp_path):
    path = stored(tmp_path / "d.png", np.full((2, 3), 2500, np.uint16))
    for read in dcjax.read_depth, find_encoding:
        with pytest.raises(InputError, match=r"d\.png: integers state no unit.*--encoding"):
            read(path)
    with pytest.raises(InputError, match=r"d\.png: a PNG states no unit"):
        dcjax.write_depth(path, np.ones((2, 3)))
    for kind in "velodyne_raw", "groundtruth", "groundtruth_depth":
        assert find_encoding(min(trees["kitti"].glob(f"**/{kind}/**/*.png"))) == "kitti"
    assert find_encoding(min(trees["vkitti"].rglob("depth_*.png"))) == "vkitti"

    rig = json.loads((STORED / "pack/rig.json").read_text()) | {"encoding": "mm"}
    (tmp_path / "rig.json").write_text(json.dumps(rig))
    (path := tmp_path / "sparse/drive/d.png").parent.mkdir(parents=True)
    dcjax.write_depth(path, np.full((2, 3), 2.5))
    assert (cv2.imread(str(path), -1)[0, 0], dcjax.read_depth(path)[0, 0]) == (2500, 2.5)
    with pytest.raises(InputError, match="encoded as mm, not cm"):
        find_encoding(path, "cm")


def test_floats_in_another_unit_are_refused_or_converted(tmp_path):
    np.save(path := tmp_path / "d.npy", np.float32([[2500, 600, 0, 65535]]))
    for encoding in "", "m":
        with pytest.raises(InputError, match=r"d\.npy: its median depth is .*millimetres"):
            dcjax.read_depth(path, encoding)
    np.testing.assert_allclose(dcjax.read_depth(path, "mm"), [[2.5, 0.6, 0, 0]])
    np.save(path, np.float32([[2.5, 1000, 1000]]))  # Mostly sky is still a scene.
    assert dcjax.read_depth(path)[0, 0] == 2.5
    np.save(path, np.float32([[2.5, 20]]))
    with pytest.raises(InputError, match="read as mm"):
        dcjax.read_depth(path, "mm")


def test_depth_as_other_tools_store_it(tmp_path):
    depth = np.array([[1.5, 0, 3], [4, 5, 6]])
    stored(tmp_path / "double.tiff", depth)
    np.savez(tmp_path / "only.npz", depth)
    np.savez(tmp_path / "named.npz", image=np.zeros(3), depth=depth[..., None])
    for name, order, scale in ("little", "<", b"-1.0"), ("big", ">", b"1.0"):  # Bottom row first.
        rows = depth[::-1].astype(f"{order}f4").tobytes()
        (tmp_path / f"{name}.pfm").write_bytes(b"Pf\n3 2\n" + scale + b"\n" + rows)
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(dcjax.read_depth(path), depth, path.name)
    np.save(tmp_path / "wide.npy", np.int32(1000 * depth))
    np.testing.assert_array_equal(dcjax.read_depth(tmp_path / "wide.npy", "mm"), depth)
    np.savez(tmp_path / "two.npz", a=depth, b=depth)
    with pytest.raises(InputError, match="none is named 'depth'"):
        dcjax.read_depth(tmp_path / "two.npz")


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
    for suffix in SUFFIXES[encoding]:
        dcjax.write_depth(path := tmp_path / f"tiefe ü{suffix}", depth, encoding)
        np.testing.assert_allclose(dcjax.read_depth(path, encoding), depth, atol=0.51 * step)
    with pytest.raises(InputError, match="is written as"):
        dcjax.write_depth(tmp_path / "d.jpg", depth, encoding)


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


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_images_of_any_bit_depth_are_usable(bits, tmp_path):
    rgb = street(0).rgb | 128
    for name, image in ("grey.png", rgb[..., :1]), ("colour.png", rgb), ("colour.tif", rgb):
        path = stored(tmp_path / name, image[..., ::-1].astype(np.uint16) << (bits - 8))
        assert (dcjax.read_image(path) == image).all()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_read_as_stored(orientation, tmp_path):
    frame, path = street(0), tmp_path / "turned.tiff"
    for array, read in (frame.rgb, dcjax.read_image), (frame.depth, dcjax.read_depth):
        for options in {"compression": "tiff_lzw"}, {"big_tiff": True}:
            Image.fromarray(array).save(path, tiffinfo={274: orientation}, **options)
            np.testing.assert_array_equal(read(path), array)


@pytest.mark.parametrize("kind", ["png", "jpeg", "tiff", "bmp"])
@pytest.mark.filterwarnings("ignore:Truncated File Read")  # Pytest undoes our own filter.
def test_a_cut_off_image_is_named_and_the_decoders_stay_quiet(kind, tmp_path, capfd):
    Image.fromarray(street(0).rgb).save(whole := io.BytesIO(), kind, icc_profile=b"unsound" * 30)
    (path := tmp_path / f"cut.{kind}").write_bytes(content := whole.getvalue())
    assert dcjax.read_image(path).shape == (40, 80, 3)
    broken = [content[: int(kept * len(content))] for kept in (0, 0.01, 0.7)]
    for damaged in broken + [content[:900] + bytes(9) + content[909:]] * (kind == "png"):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=rf"cut\.{kind}: not an image, or damaged or cut off$"):
            dcjax.read_image(path)
    assert not capfd.readouterr().err


def test_missing_and_oversized_files(tmp_path):
    with pytest.raises(InputError, match=r"gone\.png: No such file"):
        dcjax.read_image(tmp_path / "gone.png")
    Image.new("1", (7000, 7000)).save(tmp_path / "huge.png")
    with pytest.raises(InputError, match=r"huge\.png: 49,000,000 pixels; the limit"):
        dcjax.read_depth(tmp_path / "huge.png")
