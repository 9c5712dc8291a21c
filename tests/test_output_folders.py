"""The folders of `project` and `complete` are whole and of one origin, and work resumes."""

import dataclasses
import json
import shutil

import cv2
import numpy as np
import pytest
from helpers import STORED, save

import dcjax
from dcjax import InputError
from dcjax.geometry.calibration import Calibration
from dcjax.geometry.projection import pinhole
from dcjax.io.files import replacing
from dcjax.models.model import Model
from dcjax.workflows import output_folder
from dcjax.workflows.output_folder import RECORD

AXES = np.array([[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1.0]])
CAMERA = Calibration(pinhole((24, 32), 30.0), AXES)
OTHER = Calibration(pinhole((24, 32), 33.0), AXES)


@dataclasses.dataclass(frozen=True, eq=False)
class Flat(Model):
    scale: float = 1.0

    def _complete_frame(self, rgb, sparse):
        return np.full_like(sparse, self.scale * sparse.max()), np.ones_like(sparse)


def record(root, names="abc", distance=10, grey=None):
    for number, name in enumerate(names):
        image = np.full((24, 32, 3), np.uint16(grey[number]) if grey else np.uint8(90))
        save(root / "images" / f"{name}.png", image)
        (root / "points").mkdir(exist_ok=True)
        wall = [(distance + number, y, z) for y in range(-4, 5) for z in range(-2, 3)]
        np.save(root / "points" / f"{name}.npy", np.float32(wall))
    return root


def project(raw, out, camera=CAMERA, **options):
    return dcjax.project_folder(raw / "images", raw / "points", camera, out, **options)


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture(params=["project", "complete"])
def command(request, tmp_path):
    """Runs a command on three frames, into `out` and with `other` calibration or model if asked."""
    raw, frames = record(tmp_path / "raw"), tmp_path / "frames"
    project(raw, frames)

    def run(out="out", other=False, encoding="", **options):
        if request.param == "project":
            camera = OTHER if other else CAMERA
            return project(raw, tmp_path / out, camera, encoding=encoding, **options)
        options |= {"out": tmp_path / out, "out_encoding": encoding}
        return dcjax.complete_files(Flat(1.0 + other), frames, **options)

    run.image = (raw / "images" if request.param == "project" else frames / "rgb") / "b.png"
    run.points = raw / "points/b.npy" if request.param == "project" else frames / "sparse/b.png"
    run.result = tmp_path / "out" / ("sparse" if request.param == "project" else "depth") / "b.png"
    return run


@pytest.fixture
def writes(monkeypatch):
    """The frames that get written. `writes.before(name)` is called first, if it is set."""

    class Writes(list):
        before = staticmethod(lambda name: None)

    def write(files, **options):
        seen.before(name := min(files).stem)
        seen.append(name)
        real(files, **options)

    seen, real = Writes(), output_folder.write_together
    monkeypatch.setattr(output_folder, "write_together", write)
    return seen


@pytest.mark.parametrize("overwrite", [False, True])
def test_interrupted_work_goes_on_where_it_stopped(command, writes, overwrite, tmp_path):
    def interrupt(name):
        if name == "b":
            raise KeyboardInterrupt

    command("clean")
    if overwrite:
        command(other=True)
    writes.before = interrupt
    with pytest.raises(KeyboardInterrupt):
        command(overwrite=overwrite)
    # A kill can also leave a temporary file, and half a line of the record.
    command.result.with_name(".b.png.77.partial").write_bytes(b"half")
    with (tmp_path / "out" / RECORD).open("a") as lines:
        lines.write('{"frame": "b", "inp')
    del writes.before, writes[:]
    assert command(overwrite=overwrite) == (3, [])
    assert writes == ["b"]
    assert contents(tmp_path / "out") == contents(tmp_path / "clean")
    assert (command(), writes) == ((3, []), ["b"])
    command.result.unlink()
    assert (command(), writes) == ((3, []), ["b", "b"])


def test_a_second_process_is_refused(command, writes, tmp_path):
    def second(name):
        with pytest.raises(InputError, match="another process"):
            command(other=True, overwrite=True)

    command("clean")
    writes.before = second
    command()
    assert contents(tmp_path / "out") == contents(tmp_path / "clean")


def test_nothing_else_is_mixed_in_or_taken_for_done(command, tmp_path):
    command()
    before = contents(tmp_path / "out")
    with pytest.raises(InputError, match=r"another (calibration|model)"):
        command(other=True)
    with pytest.raises(InputError, match="another encoding"):
        command(encoding="mm")
    save(command.image, np.full((24, 32, 3), 91, np.uint8))
    with pytest.raises(InputError, match="other input"):
        command()
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize("options", [{}, {"other": True}, {"encoding": "m"}])
@pytest.mark.parametrize("missing", [False, True])
def test_an_overwrite_leaves_no_old_file(command, options, missing, tmp_path):
    command()
    command.points.unlink() if missing else command.points.write_bytes(b"cut")
    assert command(overwrite=True, **options).done == 2
    command("clean", **options)
    assert contents(tmp_path / "out") == contents(tmp_path / "clean")


def test_a_file_that_dcjax_did_not_write_is_never_touched(command, tmp_path):
    save(command.result, np.full((24, 32), 3.0))
    with pytest.raises(InputError, match="no record of writing"):
        command(overwrite=True)
    own = contents(tmp_path / "out")
    assert len(own) == 1
    command.result.unlink()
    command()
    (notes := command.result.with_name("notes.txt")).write_text("mine")
    command(overwrite=True, other=True)
    command.result.write_bytes(*own.values())
    with pytest.raises(InputError, match="has been changed"):
        command(overwrite=True)
    assert (notes.read_text(), command.result.read_bytes()) == ("mine", *own.values())


def test_labels_keep_their_unit_and_predictions_never_become_labels(tmp_path):
    raw, out = record(tmp_path / "raw"), tmp_path / "out"
    save(out / "depth/a.png", np.full((24, 32), 3.0), "mm")
    with pytest.raises(InputError, match="unit is not known"):
        project(raw, out)
    project(raw, out, encoding="mm")
    project(raw, out, overwrite=True)
    assert [dcjax.read_depth(out / p / "a.png").max() for p in ("depth", "sparse")] == [3, 10]
    with pytest.raises(InputError, match="encoded as mm"):
        project(raw, out, encoding="kitti", overwrite=True)
    dcjax.complete_files(Flat(), out, out=tmp_path / "completed")
    with pytest.raises(InputError, match="written by dcjax complete"):
        project(raw, tmp_path / "completed", encoding="mm")
    with pytest.raises(InputError, match="among those in"):
        project(raw, raw / "images")


@pytest.mark.parametrize("old", [False, True])
def test_recordings_are_added_also_to_a_folder_of_version_0_3(old, tmp_path):
    first, second, out = record(tmp_path / "1"), record(tmp_path / "2", "de"), tmp_path / "out"
    project(first, out)
    if old:
        (out / RECORD).unlink()
        rig = {"format_version": 1, "encoding": "kitti", "height": 24, "width": 32, "lidar": None}
        rig |= {"intrinsics": CAMERA.intrinsics.tolist(), "lidar_to_camera": AXES.tolist()}
        (out / "rig.json").write_text(json.dumps(rig))
    for overwrite in (False, True):
        with pytest.raises(InputError, match=r"another calibration.*would not replace"):
            project(second, out, OTHER, overwrite=overwrite)
    assert project(second, out) == (2, [])
    with pytest.raises(InputError, match="another lens distortion"):
        project(second, out, dataclasses.replace(CAMERA, distortion=(0.1, 0, 0, 0)))
    assert project(first, out, overwrite=True) == (3, [])
    assert dcjax.inspect(out)["frames"] == 5


def test_a_rig_file_alone_is_not_replaced_unasked(tmp_path):
    project(record(tmp_path), tmp_path / "frames")
    (out := tmp_path / "out").mkdir()
    shutil.copy(tmp_path / "frames/rig.json", out)
    with pytest.raises(InputError, match="another calibration"):
        project(tmp_path, out, OTHER)


def test_results_of_version_0_3_are_replaced_only_on_request(tmp_path):
    project(record(tmp_path), frames := tmp_path / "frames")
    dcjax.complete_files(Flat(), frames, out=(out := tmp_path / "out"))
    (out / RECORD).unlink()
    with pytest.raises(InputError, match="another release"):
        dcjax.complete_files(Flat(), frames, out=out)
    dcjax.complete_files(
        Flat(), frames, out=out, outputs=["depth"], out_encoding="m", overwrite=True
    )
    assert contents(out).keys() == {RECORD, "depth/a.npy", "depth/b.npy", "depth/c.npy"}


def test_a_record_of_format_1_resumes(writes, tmp_path):
    out = shutil.copytree(STORED / "outputs_1", tmp_path / "out")
    assert (project(record(tmp_path), out), writes) == ((3, []), ["c"])
    (out / RECORD).write_text('{"format_version": 99}\n')
    with pytest.raises(InputError, match="format version 99"):
        project(tmp_path, out)


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_deep_images_are_scaled_alike_over_a_recording(bits, tmp_path):
    grey = [2 ** (bits - 3)] * 9
    grey[3] = 2**bits - 1  # In none of the frames that are sampled first.
    project(record(tmp_path / "1", "abcdefghi", grey=grey), out := tmp_path / "out")
    project(record(tmp_path / "2", "z", grey=grey), out)
    assert [cv2.imread(str(out / f"rgb/{name}.png")).max() for name in "adz"] == [32, 255, 32]


def test_what_a_killed_pack_left_is_cleared_but_not_what_a_running_one_writes(tmp_path):
    (tmp_path / ".pack.77.partial").mkdir()
    (tmp_path / ".pack.77.partial/00000.array_record").touch()
    with replacing(tmp_path / "pack") as partial:
        partial.write_text("whole")
        with pytest.raises(InputError, match="another process"), replacing(tmp_path / "pack"):
            pass
    assert [path.name for path in tmp_path.iterdir()] == ["pack"]


def test_a_tilde_that_the_shell_leaves_in_a_flag_is_the_home_folder(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    raw = record(tmp_path / "raw")
    project(raw, tmp_path / "first")
    flags = "--calibration=~/first/rig.json", "--out=~/frames"
    assert "~/frames/overlays:" in cli("project", raw / "images", raw / "points", *flags)
    with pytest.raises(SystemExit, match="exists and is not empty"):
        cli("import-torch", "msg_chn", "weights.pth", "--out=~/frames")
