"""From raw files to completed depth, through the commands."""

import runpy
import shutil

import cv2
import jax
import numpy as np
import pytest
import trimesh
from helpers import ROOT, make_folder, save, street

import dcjax
from dcjax import InputError
from dcjax.datasets.registry import open_data
from dcjax.geometry.flying_pixels import flying_pixels
from dcjax.geometry.projection import pinhole
from dcjax.io.rig_file import read_rig
from dcjax.models.folder import save_model, variable_shapes
from dcjax.models.model import TrainedModel
from dcjax.networks import NETWORKS, DCPlugin
from dcjax.simulator.lidar import LIDARS
from dcjax.workflows.complete import OUTPUTS
from dcjax.workflows.train import build_job


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    folder = tmp_path_factory.mktemp("raw")
    runpy.run_path(str(ROOT / "examples/simulated_rig.py"))["write_recordings"](folder, 5, 384, 192)
    return folder


def project(raw, out, **options):
    paths = raw / "images", raw / "points", raw / "calibration.yaml", out
    return dcjax.project_folder(*paths, **{"pair": "time", "width": 192} | options)


@pytest.fixture(scope="module")
def frames(raw):
    assert project(raw, raw / "frames") == (5, [])
    return raw / "frames"


def random_model(network, plugin=None, seed=0):
    rng = np.random.default_rng(seed)

    def draw(path, leaf):
        if path[-1].key in ("var", "scale"):
            return np.ones(leaf.shape, np.float32)
        return np.float32(rng.normal(0, 0.5 / np.sqrt(np.prod(leaf.shape[:-1]) + 9), leaf.shape))

    shapes = variable_shapes(NETWORKS[network], plugin)
    return TrainedModel(NETWORKS[network], plugin, jax.tree.map_with_path(draw, shapes))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    save_model(random_model("compact_tiny", DCPlugin("U", 8, 1, 1, (4, 4, 4))), folder)
    return folder


def test_projected_points_lie_on_the_true_depth(raw, cli, tmp_path):
    test = shutil.copytree(raw / "test", tmp_path / "test")
    flags = "--calibration", raw / "calibration.yaml", "--pair=time", "--width=192", "--out", test
    assert "Done: 1 frame" in cli("project", test / "images", test / "points", *flags)
    frame = open_data(test, labels=True)[0]
    both = (frame.sparse > 0) & (frame.depth > 0)
    assert both.sum() > 2000
    assert np.median(np.abs(frame.sparse[both] / frame.depth[both] - 1)) < 0.01
    assert dcjax.read_image(next(test.rglob("overlays/*/*.jpg"))).shape == (150, 192, 3)


def test_inspect_and_the_matched_simulator(frames, cli):
    text = cli("inspect", frames)
    for fact in ("5 in 5 recording(s)", "120x192 (5)", "focal length 140.2", "Broken:         0"):
        assert fact in text
    config = dcjax.config.load_config("own_rig")
    config.data.target.root = str(frames)
    job = build_job(config)
    assert (len(job.sources["target"]), len(job.proxy)) == (4, 1)
    rig = job.sources["source"].source.rig  # Its lines are too close to serve as labels.
    assert (rig.camera.size, rig.height) == ((120, 192), pytest.approx(1.5, rel=0.1))
    assert rig.camera.horizon == pytest.approx(58.85 - 140.2 * np.tan(np.radians(3)), abs=0.1)
    assert rig.mounts[0] == pytest.approx((0.2, 0.35, -0.4), abs=0.03)
    true = LIDARS["hdl32"].elevations
    assert np.abs(rig.lidar.elevations[:, None] - true).min(1).max() < 0.15
    assert len(rig.lidar.elevations) >= 25
    assert rig.lidar.max_range == pytest.approx(70, rel=0.1)


def test_own_rig_learns_withheld_lines_and_pads_small_frames(frames, monkeypatch):
    monkeypatch.setattr("dcjax.workflows.matching._LEAST_GAP", 2)
    config = dcjax.config.load_config("own_rig")
    config.data.target.root, config.data.source.simulator.frames = str(frames), 8
    config.data.update(self_labelled=0.5, batch_size=16)
    job = build_job(config)
    own, target = job.sources["source"].source.second, job.sources["target"]
    assert [frame.name for frame in own] == [name for name in target.catalogue() for _ in "12"]
    for frame in own:
        whole = target[[*target.catalogue()].index(frame.name)].sparse
        assert frame.depth.any() and not frame.sparse[frame.depth > 0].any()
        assert np.isin(frame.depth, whole).all()
    assert any(not np.array_equal(own[n].depth, own[n + 1].depth) for n in range(0, 8, 2))
    batch = job.batches(job.phases[0])[0]["source"]
    assert batch["depth"].shape == (16, 176, 320) and batch["depth"].any((1, 2)).all()
    assert not (batch["depth"][:, 120:].any() or batch["sparse"][:, 120:].any())


def test_project_names_broken_frames_and_keeps_the_rest(raw, tmp_path, capsys):
    raw = shutil.copytree(raw, tmp_path / "raw")
    images, clouds = (sorted((raw / part).glob("*/*")) for part in ("images", "points"))
    images[0].write_bytes(images[0].read_bytes()[:900])
    np.save(clouds[1], np.load(clouds[1]) * 1000)
    np.save(clouds[2], np.empty((0, 3)))
    np.save(clouds[3], np.r_[np.load(clouds[3]), [(300, 0, 50)]])
    done, failures = project(raw, tmp_path / "out")
    assert done == 3
    assert str(images[0]) in failures[0]
    assert str(clouds[1]) in failures[1]
    assert "median" in failures[1]
    messages = capsys.readouterr().err
    assert "the scan is empty" in messages
    assert "1 points too far" in messages
    assert len(dcjax.inspect(tmp_path / "out")["empty"]) == 1


def test_inspect_lists_what_is_wrong(cli, tmp_path, trees):
    root = make_folder(tmp_path, 5)
    (root / "rgb/00.png").unlink()
    (root / "sparse/01.png").write_bytes(b"")
    save(root / "sparse/02.png", np.zeros((40, 80)))
    summary = dcjax.inspect(root, encoding="kitti")
    assert summary["unpaired"] == [str(root / part / "00.png") for part in ("depth", "sparse")]
    assert (summary["empty"], summary["sizes"]) == (["02"], {"40x80": 3})
    assert "01.png" in summary["broken"][0]
    assert summary["input"]["points"]["most"] == max(
        np.count_nonzero(street(i).sparse) for i in (3, 4)
    )
    with pytest.raises(SystemExit, match="1 frame"):
        cli("inspect", root, "--encoding=kitti")
    for layout, tree in trees.items():
        assert dcjax.inspect(tree, encoding="kitti", sample=2)["layout"] == layout


def test_complete_a_folder_and_a_pair(frames, model, cli, tmp_path):
    frames = shutil.copytree(frames, tmp_path / "Fahrt 1 [ü]")
    images, maps = (sorted((frames / part).glob("*/*")) for part in ("rgb", "sparse"))
    images[1].write_bytes(b"")
    save(maps[2], np.zeros((120, 192)))
    with pytest.raises(SystemExit, match="2 of 5 frames failed"):
        cli("complete", frames, "--model", model, "--out", tmp_path / "out", "--ply")
    depth, confidence, preview, ply = (
        sorted((tmp_path / "out" / kind).glob("*/*"))
        for kind in ("depth", "confidence", "preview", "ply")
    )
    assert [path.stem for path in depth] == [images[index].stem for index in (0, 3, 4)]
    rgb, sparse = dcjax.read_image(images[0]), dcjax.read_depth(maps[0])
    expected = dcjax.load(model).complete(rgb, sparse)
    np.testing.assert_allclose(dcjax.read_depth(depth[0], "kitti"), expected.depth, atol=1 / 511)
    stored = cv2.imread(str(confidence[0]), cv2.IMREAD_UNCHANGED) / 65535
    np.testing.assert_allclose(stored, expected.confidence, atol=1e-5)
    assert dcjax.read_image(preview[0]).shape == (270, 192, 3)
    assert len(ply) == 3
    with pytest.raises(InputError, match="another model"):
        other = random_model("compact_tiny", DCPlugin("U", 8, 1, 1, (4, 4, 4)), seed=1)
        dcjax.complete_files(other, frames, out=tmp_path / "out", outputs=OUTPUTS)

    least = float(np.median(expected.confidence))
    pair = "complete", images[0], maps[0], "--model", model, "--ply", f"--min-confidence={least}"
    cli(*pair, "--out", tmp_path / "one.npy")
    cloud, kept = trimesh.load(tmp_path / "one.ply"), expected.confidence >= least
    np.testing.assert_array_equal(np.load(tmp_path / "one.npy"), expected.depth * kept)
    kept &= ~flying_pixels(expected.depth, read_rig(frames).calibration.intrinsics)
    np.testing.assert_allclose(cloud.vertices[:, 2], expected.depth[kept])
    np.testing.assert_array_equal(cloud.colors[:, :3], rgb[kept])
    with pytest.raises(SystemExit, match="exists"):
        cli(*pair, "--out", tmp_path / "one.npy")
    with pytest.raises(SystemExit, match="is an input"):
        cli(*pair, "--out", maps[0], "--overwrite")
    with pytest.raises(SystemExit, match="depth/ is for labels"):
        cli(*pair, "--out", frames)
    with pytest.raises(SystemExit, match="encoded as kitti, not mm"):
        cli(*pair, "--encoding=mm")


def test_a_depth_that_the_encoding_cannot_hold_is_missing_and_told(cli, tmp_path):
    save(tmp_path / "a.png", np.zeros((8, 8, 3), np.uint8))
    np.save(tmp_path / "a.npy", np.float32([[70] * 8] * 4 + [[5] * 8] * 4))
    pair = "complete", tmp_path / "a.png", tmp_path / "a.npy", "--model=linear"
    assert "32 depths that mm cannot hold" in cli(
        *pair, "--out-encoding=mm", "--out", tmp_path / "b.png"
    )
    assert dcjax.read_depth(tmp_path / "b.png", "mm")[:, 0].tolist() == [0] * 4 + [5] * 4
    with pytest.raises(SystemExit, match="needs a calibration"):
        cli(*pair, "--ply", "--out", tmp_path / "c")


def test_the_number_of_points_compiles_nothing(frames, model, rng, caplog):
    frame, loaded = open_data(frames, labels=False)[0], dcjax.load(model)
    loaded.complete(frame.rgb, frame.sparse)
    with jax.log_compiles():
        for share in (0.9, 0.1, 0.01):
            loaded.complete(frame.rgb, frame.sparse * (rng.random(frame.sparse.shape) < share))
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(0)  # A new function shows that compiling would be logged.
        assert "Compiling" in caplog.text


@pytest.fixture
def pair(tmp_path):
    """An image, and depth at 2.5 m in millimetres."""
    save(tmp_path / "a.png", np.zeros((24, 32, 3), np.uint8))
    save(tmp_path / "mm.png", np.full((24, 32), 2.5), "mm")
    return "complete", tmp_path / "a.png", tmp_path / "mm.png", "--model=ip_basic"


def test_an_integer_file_needs_its_unit_and_a_file_name_makes_no_folder(pair, cli, tmp_path):
    with pytest.raises(SystemExit, match="state no unit"):
        cli(*pair, "--out", tmp_path / "out")
    for name, unit in (("d.tiff", "mm"), ("d.TIF", "mm"), ("d.npz", "m"), ("d.pfm", "m")):
        cli(*pair, "--encoding=mm", "--no-preview", "--out", tmp_path / name)
        np.testing.assert_allclose(dcjax.read_depth(tmp_path / name, unit), 2.5)
    for name in ("d.exr", "d.jpg", "d.ply", "d.h5"):
        with pytest.raises(SystemExit, match="cannot be written as"):
            cli(*pair, "--encoding=mm", "--out", tmp_path / name)
    assert not list(tmp_path.glob("*/"))
    for name in ("run.v2", "gap_0.05", "d.old/"):
        cli(*pair, "--encoding=mm", "--out", f"{tmp_path}/{name}")
        assert (tmp_path / name / "depth/a.png").is_file()


def test_small_depth_on_request_and_a_cloud_from_intrinsics_alone(pair, cli, tmp_path):
    save(tmp_path / "mm.png", np.full((12, 16), 2.5), "mm")
    (tmp_path / "camera.yaml").write_text("intrinsics: [30, 30, 15.5, 11.5]")
    pair = *pair, "--encoding=mm", "--out", tmp_path / "d.npy"
    with pytest.raises(SystemExit, match="12x16"):
        cli(*pair)
    cli(*pair, "--resize-depth", "--ply", "--calibration", tmp_path / "camera.yaml")
    np.testing.assert_allclose(np.load(tmp_path / "d.npy"), np.full((24, 32), 2.5), rtol=1e-5)
    corner = trimesh.load(tmp_path / "d.ply").vertices.max(0)
    np.testing.assert_allclose(corner, np.array([15.5, 11.5, 30]) * 2.5 / 30, rtol=1e-5)


@pytest.mark.parametrize("blur", [3, 9, 21])
def test_flying_pixels_go_but_roads_walls_and_poles_stay(blur):
    camera = pinhole((200, 400), 700.0)
    row, column = np.indices((200, 400), np.float32)
    # A road to 200 m and a wall along the street, both at grazing angles.
    street = 1 / np.maximum(np.maximum((row - 60) / 1155, (150 - column) / 1400), 1 / 200)
    assert not flying_pixels(street, camera)[70:].any()
    street[:150, 250] = street[:150, 300:302] = 9
    assert not flying_pixels(street, camera)[70:, 240:].any()

    box = np.where((abs(row - 100) < 50) & (abs(column - 200) < 100), 8, np.float32(30))
    blurred = cv2.blur(box, (blur, blur))
    hanging, found = (blurred > 9) & (blurred < 27), flying_pixels(blurred, camera)
    assert found[hanging].mean() > 0.95
    assert not found[np.isclose(blurred, 8) | np.isclose(blurred, 30)].any()
