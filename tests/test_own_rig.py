"""From raw files to an exported model, through the commands."""

import json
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
from dcjax.data.withheld import ProxySource
from dcjax.datasets.registry import open_data
from dcjax.geometry.projection import lift
from dcjax.geometry.scan_lines import line_numbers
from dcjax.models.folder import save_model, variable_shapes
from dcjax.models.model import TrainedModel
from dcjax.models.support import support
from dcjax.networks import NETWORKS, DCPlugin
from dcjax.simulator.lidar import LIDARS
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


def random_model(network, plugin=None):
    rng = np.random.default_rng(0)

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
    assert "Wrote 1 frame" in cli("project", test / "images", test / "points", *flags)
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
    rig = job.sources["source"]._source.rig
    assert (rig.camera.size, rig.height) == ((120, 192), pytest.approx(1.5, rel=0.1))
    assert rig.camera.horizon == pytest.approx(58.85 - 140.2 * np.tan(np.radians(3)), abs=0.1)
    assert rig.mounts[0] == pytest.approx((0.2, 0.35, -0.4), abs=0.03)
    true = LIDARS["hdl32"].elevations
    assert np.abs(rig.lidar.elevations[:, None] - true).min(1).max() < 0.15
    assert len(rig.lidar.elevations) >= 25
    assert rig.lidar.max_range == pytest.approx(70, rel=0.1)


def test_the_proxy_withholds_whole_lines_where_the_beams_are_known(frames):
    source = open_data(frames, labels=False)
    frame, (calibration, _, lidar) = ProxySource(source, source.rig)[0], source.rig
    to_lidar = np.linalg.inv(calibration.lidar_to_camera)[:3]

    def beams(depth):
        points = lift(depth, calibration.intrinsics) @ to_lidar[:, :3].T + to_lidar[:, 3]
        return set(line_numbers(points, lidar.elevations))

    assert len(beams(frame.depth)) >= 4
    assert not beams(frame.depth) & beams(frame.sparse)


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
    assert f"{clouds[1]}: its median depth" in failures[1]
    messages = capsys.readouterr().err
    assert "the scan is empty" in messages
    assert "1 points beyond 256 m" in messages
    assert len(dcjax.inspect(tmp_path / "out")["empty"]) == 1


def test_project_replaces_and_mixes_nothing_unasked(raw, frames, tmp_path):
    out = shutil.copytree(frames, tmp_path / "out")
    with pytest.raises(InputError, match=r"exists.*--overwrite"):
        project(raw, out)
    shutil.copy(raw / "calibration.yaml", raw / "test")
    with pytest.raises(InputError, match="another calibration"):
        project(raw / "test", out, width=96)
    with pytest.raises(InputError, match="among those in"):
        project(raw, raw / "images")
    assert project(raw / "test", out).done == 1
    assert dcjax.inspect(out)["recordings"] == 6

    text = (raw / "calibration.yaml").read_text()
    for change, cause in (
        (("384", "400"), "calibration is for images"),
        (("lidar_to_camera", "camera_to_lidar"), "inverted"),
    ):
        (raw / "test/calibration.yaml").write_text(text.replace(*change))
        with pytest.raises(InputError, match=cause):
            project(raw / "test", tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_a_new_calibration_keeps_no_old_map_of_a_frame_that_fails(raw, frames, tmp_path):
    out, raw = shutil.copytree(frames, tmp_path / "out"), shutil.copytree(raw, tmp_path / "raw")
    min((raw / "points").rglob("*.*")).write_bytes(b"cut")
    done, (_,) = project(raw, out, width=96, overwrite=True)
    assert (dcjax.inspect(out)["frames"], dcjax.inspect(out)["broken"]) == (done, [])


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
    np.testing.assert_allclose(dcjax.read_depth(depth[0]), expected.depth, atol=1 / 511)
    stored = cv2.imread(str(confidence[0]), cv2.IMREAD_UNCHANGED) / 65535
    np.testing.assert_allclose(stored, expected.confidence, atol=1e-5)
    assert dcjax.read_image(preview[0]).shape == (270, 192, 3)
    assert len(ply) == 3

    least = float(np.median(expected.confidence))
    pair = "complete", images[0], maps[0], "--model", model, "--ply", f"--min-confidence={least}"
    cli(*pair, "--out", tmp_path / "one.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "one.npy"), expected.depth)
    cloud, kept = trimesh.load(tmp_path / "one.ply"), expected.confidence >= least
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
        dcjax.load("linear").complete(frame.rgb[:9, :11], frame.sparse[:9, :11] + 1)
        assert "Compiling" in caplog.text


def test_support_is_high_among_points_of_any_density_and_low_in_the_sky(rng):
    row, column = np.indices((320, 400))
    patterns = [(row % every == 0) & (column % 3 == 0) for every in (4, 16, 32)]
    sparse = np.float32([*patterns, rng.random(row.shape) < 0.007]) * (row >= 160)
    found = np.asarray(jax.jit(support)(sparse))
    assert (found[:, :20] < 0.05).all()
    assert (np.percentile(found[:, 170:288], 1, (1, 2)) > 0.9).all()


@pytest.mark.parametrize("suffix", ["onnx", "stablehlo"])
def test_an_exported_file_gives_the_same_result(suffix, frames, model, cli, tmp_path):
    path = tmp_path / f"model.{suffix}"
    runtime = pytest.importorskip("onnxruntime") if suffix == "onnx" else None
    assert "120 high and 192 wide" in cli("export", model, "--data", frames, "--out", path)
    if runtime:
        session = runtime.InferenceSession(path)

    def run(rgb, sparse):
        if runtime:
            return session.run(["depth", "confidence"], {"rgb": rgb, "sparse": sparse})
        return jax.export.deserialize(bytearray(path.read_bytes())).call(rgb, sparse)

    _, rgb, sparse, *_ = open_data(frames, labels=False)[3]
    sparse[60, :3] = np.nan, -1, np.inf
    (depth, confidence), expected = run(rgb, sparse), dcjax.load(model).complete(rgb, sparse)
    np.testing.assert_allclose(depth, expected.depth, rtol=1e-4)
    np.testing.assert_allclose(confidence, expected.confidence, atol=1e-4)
    assert not np.any(run(rgb, np.zeros_like(sparse)))
    with pytest.raises(SystemExit, match="exists"):
        cli("export", model, "--size=8x8", "--out", path)


@pytest.mark.slow
@pytest.mark.parametrize("network", ["cascade", "msg_chn", "fusionnet", "guidenet_s", "nlspn18"])
def test_every_network_converts_to_onnx(network, tmp_path):
    assert dcjax.export(random_model(network), tmp_path / "a.onnx", (38, 70)).depth < 1e-4


def test_an_export_that_differs_is_not_written(model, frames, tmp_path, monkeypatch):
    def wrong(model, shapes):
        return b"", lambda *inputs: [1.001 * x for x in model.trace(*inputs)]

    monkeypatch.setattr("dcjax.workflows.export._stablehlo", wrong)
    with pytest.raises(InputError, match="not written"):
        dcjax.export(dcjax.load(model), tmp_path / "a.stablehlo", (120, 192))
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_notebook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DCJAX_QUICK", "1")
    cells = json.loads((ROOT / "notebooks/own_rig.ipynb").read_text())["cells"]
    names = {}
    for cell in cells:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert names["after"].depth.shape == names["sparse"].shape
    assert "hands over" in names["run"].verdict
    assert (tmp_path / "completed/preview").is_dir()
