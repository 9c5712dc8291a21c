"""Calibration files as tools write them and as people type them."""

import json
import re

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import dcjax
from dcjax import InputError
from dcjax.io.calibration import read_intrinsics

CLEAN = """width: 1920
height: 1200
intrinsics: [[1400.5, 0, 960], [0, 1401, 600], [0, 0, 1]]
distortion: [-0.25, 0.08, 0.001, 0, 0]
lidar_to_camera: [[0, -1, 0, 0.2], [0, 0, -1, -0.3], [1, 0, 0, -0.4], [0, 0, 0, 1]]
"""
MATRIX = "[[1400.5, 0, 960], [0, 1401, 600], [0, 0, 1]]"
LENS, RIGID = (line.split(": ")[1] for line in CLEAN.splitlines()[3:])
AS_JSON = {k: json.loads(v) for k, v in (line.split(": ") for line in CLEAN.splitlines())}
TYPED = {
    "clean": CLEAN,
    "json": json.dumps(AS_JSON, indent="\t"),
    "compact json": json.dumps(AS_JSON, separators=(",", ":")),
    "notepad": "\ufeff" + CLEAN.replace("\n", "  \r\n\r\n").rstrip(),
    "comments": "# Caméra avant\n---\n" + CLEAN.replace("1200", "1200  # px"),
    "capitals": CLEAN.replace("width", "Width").replace("intrinsics:", "INTRINSICS :"),
    "exponents": CLEAN.replace("0.001", "1e-3")
    .replace("1400.5", "+1.4005E+03")
    .replace("0.2]", ".2]"),
    "flat": CLEAN.replace("], [", ", ").replace("[[", "[").replace("]]", ",]"),
    "blanks": CLEAN.replace("[", "").replace("]", "").replace(", ", "\t"),
    "numpy": CLEAN.replace(
        MATRIX, "[[1400.5    0.  960. ]\n  [   0.  1401.  600. ]\n  [0. 0. 1.]]"
    ),
    "matlab": CLEAN.replace(MATRIX, "[1400.5 0 960; 0 1401 600; 0 0 1]"),
    "rows": CLEAN.replace(MATRIX, "\n- [1400.5, 0, 960]\n- [0, 1401, 600]\n- [0, 0, 1]"),
    "four numbers": CLEAN.replace(MATRIX, "[1400.5, 1401, 960, 600]"),
    "three rows": CLEAN.replace(", [0, 0, 0, 1]", ""),
    "pasted": CLEAN.replace("-", "\u2212").replace(": ", ":\xa0"),
    "quoted": CLEAN.replace("1920", '"1920"').replace("1200", "1200.0") + "model: Plumb_Bob",
    "opencv": "%YAML:1.0\n---\n"
    + CLEAN.replace(MATRIX, f"!!opencv-matrix\n  rows: 3\n  cols: 3\n  dt: d\n  data: {MATRIX}"),
    "named": CLEAN.replace(MATRIX, "{fx: 1400.5, fy: 1401, cx: 960, cy: 600}").replace(
        "[-0.25, 0.08, 0.001, 0, 0]", "{p1: 0.001, k3: 0, k2: 0.08, k1: -0.25}"
    ),
    "millimetres": CLEAN.replace("0.2]", "200]").replace("-0.3", "-300").replace("-0.4", "-400")
    + "translation_unit: mm",
    "inverse": CLEAN.split("lidar")[0] + "camera_to_lidar: 0 0 1 0.4  -1 0 0 0.2  0 -1 0 -0.3",
}


@pytest.mark.parametrize("way", TYPED)
def test_typed_calibrations_read_the_same(way, tmp_path):
    (tmp_path / "c.yaml").write_bytes(TYPED[way].encode())
    found = dcjax.read_calibration(tmp_path / "c.yaml", 2)
    np.testing.assert_array_equal(found.intrinsics, AS_JSON["intrinsics"])
    np.testing.assert_allclose(found.lidar_to_camera, AS_JSON["lidar_to_camera"], atol=1e-12)
    assert (list(found.distortion), found.size) == (AS_JSON["distortion"], (1200, 1920))
    assert not found.fisheye


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("1400.5", "1400,5", "line 3: intrinsics .*not 0,5"),
        ("-0.25, 0.08, 0.001", "-0,25, 0,08, 0,001", "line 4: distortion .*not 0,5"),
        ("-0.25, 0.08, 0.001, 0, 0", "-0,25, 0, 0, 0", "line 4: distortion .*not 0,5"),
        (MATRIX, "[[1400.5, 0, 0], [0, 1401, 0], [960, 600, 1]]", "transposed"),
        ("0.2], [0, 0, -1, -0.3]", "200], [0, 0, -1, -300]", "give metres"),
        ("[0, -1, 0, 0.2]", "[0, 1, 0, 0.2]", "rotation"),
        ("[0, 0, 0, 1]", "[0.2, 0, 0, 1]", "transposed"),
        ("width", "p2: 0\nwidth", "p2 is unknown"),
        ("distortion", "distorsion", "use distortion"),
        ("height: 1200", "width: 1200", "line 2: width is given twice"),
        ("height: 1200", "", "has no height"),
        ("0.08", "nan", "finite"),
        ("0.08", "k2", "must be numbers"),
        ("[0, 0, 1]]", "[0, 0, 1]", "line"),
        ("width", "model: fisheye\nwidth", "distortion needs 4"),
        (MATRIX, "&a [*a, *a]", "must be numbers"),
        (MATRIX, "{a: " * 400, ""),
        ("width", "camera: &a [*a]\nwidth", "camera is not in a form"),
        ("width", "zoom: 2\nblur: 1\nwidth", "line 1: zoom is unknown; docs"),
        ("width", "camera_model: omni\nwidth", "'omni', which is not supported"),
        ("width", "fx: 1\nfy: 1\ncx: 1\ncy: 1\nwidth", "contradicts the intrinsics"),
        ("width", "direction: camera_to_lidar\nwidth", "nothing for --direction"),
        ("width", "image_type: rectified\nwidth", "nothing for --image-type"),
        ("width", "lidar_tilt: steep\nwidth", "line 1: lidar_tilt must be 0 to 180"),
        ("width", "---\na: 1\n---\nwidth", "2 documents"),
        ("width", "camera_to_lidar: 1 0 0 0 0 1 0 0 0 0 1 0\nwidth", "both given"),
        ("width", "rear_to_lidar: 1 0 0 0 0 1 0 0 0 0 1 0\nwidth", "not on the way.*--lidar"),
        ("lidar_to_camera", "extrinsics", "which way.*--direction"),
        ("lidar_to_camera", "T_cam_lidar", "which way.*--direction"),
        ("lidar_to_camera", "#", "has no transform"),
        ("intrinsics", "#", "has no intrinsics"),
        (RIGID, "{q: [0.5, -0.5, 0.5, 0.5], t: [0, 0, 0]}", "w comes first or last"),
        (RIGID, "{q: {x: 1, y: 1, z: 0, w: 0}, t: [0, 0, 0]}", "length is 1.41"),
        (RIGID, "{rotation: [1.2, -1.2, 1.2], t: [0, 0, 0]}", "three numbers.*rvec"),
        (RIGID, f"{{data: {RIGID}, scale: 2}}", "scale is unknown"),
        (RIGID, f"{{data: {RIGID}, rows: 3, cols: 4}}", "not 3 rows of 4"),
        (LENS, "{k1: 0.1, k2: 0, k3: 0, k4: 0}", "no model"),
        (LENS, "{k1: 0.1, k9: 0.1}", "k9 is unknown"),
        (LENS, "{k1: 0.1, p1: 0.1, model: fisheye}", "has p1"),
        (LENS, "{type: fov, data: [0.9]}", "'fov', which is not supported"),
        (LENS, "{type: fisheye, data: [0.1, 0, 0, 0]}\nmodel: pinhole", "contradicts"),
        (LENS, f"{LENS}\ndistortion_model: none", "is not zero"),
        (CLEAN, "<opencv_storage/>", "is not a calibration"),
        (CLEAN, "", "expected lines"),
        (CLEAN, "#" * 200_000, "the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_calibration_mistakes_are_named(old, new, cause, tmp_path):
    (tmp_path / "c.yaml").write_text(CLEAN.replace(old, new))
    with pytest.raises(InputError, match=rf"c\.yaml.*{cause}"):
        dcjax.read_calibration(tmp_path / "c.yaml")


def test_a_damaged_calibration_is_read_or_refused_but_never_crashes(tmp_path, rng):
    refused = 0
    for _ in range(50):
        text = list(TYPED[rng.choice(list(TYPED))])
        for place in rng.integers(len(text), size=2):
            text[place] = rng.choice(list("[]{}:,-&*!?#'\"\n 0e\0"))
        (tmp_path / "c.yaml").write_bytes("".join(text).encode())
        try:
            assert dcjax.read_calibration(tmp_path / "c.yaml").intrinsics[0, 0] > 0
        except InputError:
            refused += 1
    assert 30 < refused < 50


def pose(matrix, order="xyzw"):
    """The translation and the quaternion of a (4, 4) transform."""
    rotation = Rotation.from_matrix(matrix[:3, :3]).as_quat()
    return matrix[:3, 3].tolist(), np.roll(rotation, int(order == "wxyz")).tolist()


def named(names, values):
    return dict(zip(names.split(), values, strict=True))


def random_transform(rng, spread):
    matrix = np.eye(4)
    upright = Rotation.from_matrix([[0, -1, 0], [0, 0, -1], [1, 0, 0]])
    matrix[:3, :3] = (Rotation.from_rotvec(rng.normal(0, spread, 3)) * upright).as_matrix()
    matrix[:3, 3] = rng.uniform(-1, 1, 3)
    return matrix


def layouts(four, lens, rigid, other):
    """One rig in each layout, as (files, statements, the parts that the layout lacks).

    Every float in the files matters. Numbers that do not are written as whole ones.
    """
    fx, fy, cx, cy = four
    nine, back, inv = [fx, 0, cx, 0, fy, cy, 0, 0, 1], np.linalg.inv(rigid), np.linalg.inv
    flat, rows, rotation = rigid.ravel().tolist(), rigid.tolist(), rigid[:3, :3].ravel().tolist()
    (shift, xyzw), wxyz, size = pose(rigid), pose(rigid, "wxyz")[1], {"width": 640, "height": 480}
    camera = {"intrinsics": four, "distortion": lens, **size}
    forward, eye = {"direction": "lidar_to_camera"}, [1, 0, 0, 0, 1, 0, 0, 0, 1]
    angles = Rotation.from_matrix(rigid[:3, :3])
    back_t, back_q = named("x y z", pose(back)[0]), named("x y z w", pose(back)[1])
    unused_p = [600, 0, 320, 0, 0, 600, 240, 0, 0, 0, 1, 0]

    def own(transform, **statements):
        return [camera | {"lidar_to_camera": transform}], statements, ""

    def mat(rows, data):
        return {"rows": rows, "cols": np.size(data) // rows, "data": data}

    def text(**lines):
        return "".join(
            f"{k}: {' '.join(map(str, np.ravel(v).tolist()))}\n" for k, v in lines.items()
        )

    def opencalib(kind, source, param):
        names = {"sensor_name": source, "target_sensor_name": "front", "param_type": kind}
        return {kind: names | {"device_type": "any", "param": param}}

    def record(token, matrix, intrinsic):
        values = named("translation rotation", pose(matrix, "wxyz"))
        return {"token": token, "sensor_token": "s", "camera_intrinsic": intrinsic} | values

    def tf(parent, child, matrix):
        shift, turn = pose(matrix)
        transform = {"translation": named("x y z", shift), "rotation": named("x y z w", turn)}
        return {"header": {"frame_id": parent}, "child_frame_id": child, "transform": transform}

    # KITTI's camera 2 is turned and offset from camera 0, to which its LiDAR's transform leads.
    square = np.reshape(nine, (3, 3))
    p2, first = np.c_[square, square @ other[:3, 3]], (inv(other) @ rigid)[:3]
    lidar_txt = text(R=first[:, :3], T=first[:, 3])
    raw = dict(S_02=[640, 480], K_02=nine, D_02=lens, R_02=other[:3, :3], T_02=other[:3, 3])
    rectified = dict(S_rect_02=[640, 480], R_rect_00=other[:3, :3], P_rect_02=p2)
    benchmark = text(P2=p2, R0_rect=other[:3, :3], Tr_velo_to_cam=first)
    tracking = benchmark.replace("R0_rect:", "R_rect").replace("Tr_velo_to_cam:", "Tr_velo_cam")
    kalibr = {"camera_model": "pinhole", "distortion_model": "radtan", "resolution": [640, 480]}
    kalibr |= {"intrinsics": four, "distortion_coeffs": lens, "rostopic": "/image"}
    livo = named("cam_fx cam_fy cam_cx cam_cy cam_d0 cam_d1 cam_d2 cam_d3", four + lens)
    livo |= {"cam_model": "Pinhole", "cam_width": 640, "cam_height": 480, "scale": 1}
    livo_rig = {
        "extrin_calib": {"Rcl": rotation, "Pcl": shift, "extrinsic_R": eye},
        "imu": {"a": 1},
    }
    message = {"header": {"frame_id": "eye"}, "distortion_model": "plumb_bob", **size}
    ros = {
        "image_width": 640,
        "image_height": 480,
        "camera_name": "a",
        "camera_matrix": mat(3, nine),
    }
    ros |= {"distortion_coefficients": mat(1, lens), "projection_matrix": mat(3, unused_p)}
    stereo = {"K": [650, 0, 320, 0, 650, 240, 0, 0, 1], "D": [0] * 5, "R": other[:3, :3].tolist()}
    unturned = np.r_[other[:3, :3].T @ rigid[:3], [(0, 0, 0, 1)]]
    autoware = {"CameraMat": mat(3, nine), "DistCoeff": mat(1, lens), "ImageSize": [640, 480]}
    return {
        "matrix": own(rows),
        "rotation": own({"R": rotation, "t": shift}),
        "named order": own({"quaternion_wxyz": wxyz, "translation": shift}),
        "stated order": own({"q": wxyz, "t": shift}, quaternion_order="wxyz"),
        "seven numbers": own(shift + xyzw, quaternion_order="xyzw"),
        "seven names": own(named("x y z qx qy qz qw", shift + xyzw)),
        "rvec": own({"rvec": angles.as_rotvec().tolist(), "tvec": shift}),
        "rpy": own({"rpy_degrees": angles.as_euler("xyz", degrees=True).tolist(), "xyz": shift}),
        "all named": (
            [named("fx fy cx cy k1 k2 p1 p2", four + lens) | size | {"R": rotation, "T": shift}],
            forward,
            "",
        ),
        "chain": (
            [
                camera,
                {
                    "lidar_to_imu": (inv(other) @ rigid).tolist(),
                    "camera_to_imu": inv(other).tolist(),
                },
            ],
            {},
            "",
        ),
        "ros file": ([ros, {"camera_to_lidar": back.tolist()}], {"image_type": "raw"}, ""),
        "ros messages": (
            [
                message | {"k": nine, "d": lens, "r": eye, "p": unused_p},
                {"transforms": [tf("base", "top", other), tf("base", "eye", other @ back)]},
            ],
            {"image_type": "raw", "lidar": "top"},
            "",
        ),
        "ros rectified": (
            [
                message | stereo | {"P": [fx, 0, cx, 0, 0, fy, cy, 0, 0, 0, 1, 0]},
                {"lidar_to_camera": unturned.tolist()},
            ],
            {"image_type": "rectified", "camera_frame": "raw"},
            "lens",
        ),
        "kalibr": (
            [
                {
                    "cam0": {"T_cam_imu": (inv(other) @ rigid).tolist(), "camera_model": "omni"},
                    "cam1": kalibr | {"T_cn_cnm1": other.tolist()},
                }
            ],
            {"camera": "cam1", "lidar": "imu"},
            "",
        ),
        "koide": (
            [
                {
                    "camera": {
                        "camera_model": "plumb_bob",
                        "intrinsics": four,
                        "distortion_coeffs": lens,
                    },
                    "meta": {"bag_names": ["a"]},
                    "results": {"T_lidar_camera": [*back_t.values(), *back_q.values()]},
                }
            ],
            {},
            "size",
        ),
        "opencalib": (
            [
                opencalib("extrinsic", "top_lidar", {"time_lag": 0, "sensor_calib": mat(4, rows)}),
                opencalib(
                    "intrinsic",
                    "front",
                    {
                        "img_dist_w": 640,
                        "img_dist_h": 480,
                        "cam_K": mat(3, nine),
                        "cam_dist": mat(1, [lens]) | {"type": 6},
                    },
                ),
            ],
            {},
            "",
        ),
        "fast-livo2": ([livo, livo_rig], {}, ""),
        "fast-livo2 for ros 2": (
            [{"/**": {"ros__parameters": livo_rig | {"camera": livo}}}],
            {},
            "",
        ),
        "livox": (
            [
                {"common": {}, "camera": {"camera_matrix": nine, "dist_coeffs": lens}, "calib": {}},
                "\n".join(",".join(map(str, row)) for row in rows) + "\n1,2,3,0,0,0",
            ],
            forward,
            "size",
        ),
        "autoware": ([autoware | {"CameraExtrinsicMat": mat(4, back.ravel().tolist())}], {}, ""),
        "nuscenes": (
            [[record("a", other, []), record("b", other @ back, square.tolist())]],
            {},
            "lens size",
        ),
        "sustech": ([{"extrinsic": flat, "intrinsic": nine}], {}, "lens size"),
        "rellis": (
            [" ".join(map(str, four)), {"os1_node-pylon_camera": {"q": back_q, "t": back_t}}],
            {},
            "lens size",
        ),
        "kitti object": ([benchmark], {}, "lens size"),
        "kitti tracking": ([tracking], {}, "lens size"),
        "kitti odometry": ([text(P2=np.c_[square, [0] * 3], Tr=rigid[:3])], {}, "lens size"),
        "kitti raw": ([text(**rectified), lidar_txt], {}, "lens"),
        "kitti unrectified": (
            [text(**raw, P_rect_02=unused_p), lidar_txt],
            {"image_type": "raw"},
            "",
        ),
    }


def random_rig(rng, spread):
    four, lens = rng.uniform(200, 900, 4).tolist(), rng.normal(0, 0.1, 4).tolist()
    return four, lens, random_transform(rng, spread), random_transform(rng, 2)


def read(texts, statements, folder, kitti):
    names = ["calib_cam_to_cam.txt", "calib_velo_to_cam.txt"] if kitti else ["a", "b"]
    paths = [folder / name for name in names[: len(texts)]]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    return dcjax.read_calibration(paths, **statements)


def all_numbers(found):
    return np.r_[found.intrinsics.ravel(), found.lidar_to_camera.ravel(), found.distortion]


@pytest.mark.parametrize("layout", layouts(*random_rig(np.random.default_rng(0), 0.1)))
@pytest.mark.parametrize("tried", [3, pytest.param(None, marks=pytest.mark.slow)])
def test_a_random_rig_reads_back_and_each_of_its_numbers_matters(layout, tried, rng, tmp_path):
    kitti = layout.startswith("kitti")
    # Autoware's direction has to be stated for some rotations, which another test covers.
    for spread in (0.1, 0.1 if layout == "autoware" else 2):
        four, lens, rigid, _ = rig = random_rig(rng, spread)
        files, statements, lacks = layouts(*rig)[layout]
        texts = [file if isinstance(file, str) else json.dumps(file) for file in files]
        found = read(texts, statements, tmp_path, kitti)
        np.testing.assert_allclose(found.lidar_to_camera, rigid, atol=1e-9)
        np.testing.assert_allclose(found.intrinsics.flat[[0, 4, 2, 5]], four)
        assert list(found.distortion) == ([] if "lens" in lacks else lens)
        assert (found.size, found.fisheye) == (None if "size" in lacks else (480, 640), False)

    numbers = [(i, m) for i, t in enumerate(texts) for m in re.finditer(r"-?\d+\.\d+(e-\d+)?", t)]
    assert len(numbers) >= 11
    for index, match in (numbers[i] for i in rng.permutation(len(numbers))[:tried]):
        changed = list(texts)
        # So small a change passes for rounding, and is not refused as "not a rotation".
        number = f"{float(match[0]) + 0.003}"
        changed[index] = texts[index][: match.start()] + number + texts[index][match.end() :]
        try:
            other = read(changed, statements, tmp_path, kitti)
        except InputError:
            continue
        assert np.abs(all_numbers(other) - all_numbers(found)).max() > 1e-7, match


def test_lens_models_keep_their_coefficients_apart():
    def lens(**entries):
        found = read_intrinsics({"intrinsics": [700, 700, 320, 240], **entries})
        return found.distortion, found.fisheye

    four, by_name = (0.1, 0.2, 0.3, 0.4), {"k4": 0.4, "k3": 0.3, "k2": 0.2, "k1": 0.1}
    assert lens(distortion={"type": "equidistant", "data": four}) == (four, True)
    assert lens(distortion=by_name, camera_model="pinhole", distortion_model="equi") == (four, True)
    rational = 0.1, 0.2, 0, 0, 0.3, 0.4, 0, 0
    assert lens(**by_name, model="rational_polynomial") == (rational, False)


CAMERA_INFO = {"width": 1280, "height": 960, "D": [-0.1, 0, 0, 0, 0], "R": np.eye(3)}
CAMERA_INFO["K"] = [1000, 0, 640, 0, 1000, 480, 0, 0, 1]
CAMERA_INFO["P"] = [900, 0, 630, 0, 0, 900, 470, 0, 0, 0, 1, 0]


def test_camera_info_with_binning_and_a_region_of_interest():
    with pytest.raises(InputError, match="state --image-type raw or rectified"):
        read_intrinsics(CAMERA_INFO)
    roi = {"x_offset": 400, "y_offset": 100, "width": 800, "height": 600, "do_rectify": True}
    info = CAMERA_INFO | {"binning_x": 2, "binning_y": 4, "roi": roi}
    found = read_intrinsics(info, image_type="raw")
    # The first pixel of the result is centred on column 400.5 and row 101.5 of the sensor.
    np.testing.assert_allclose(found.intrinsics[:2], [[500, 0, 239.5 / 2], [0, 250, 378.5 / 4]])
    found.check_size((150, 400))
    with pytest.raises(InputError, match="do_rectify"):
        read_intrinsics(info, image_type="rectified")
    whole = CAMERA_INFO | {"binning_x": 0, "roi": dict.fromkeys(roi, 0)}
    found = read_intrinsics(whole, image_type="rectified")
    assert (found.intrinsics[0, 2], found.distortion, found.size) == (630, (), (960, 1280))


def test_the_second_camera_of_a_stereo_pair():
    right = CAMERA_INFO | {"P": [900, 0, 630, -90, 0, 900, 470, 0, 0, 0, 1, 0]}
    files = right, {"lidar_to_camera": AS_JSON["lidar_to_camera"]}
    with pytest.raises(InputError, match="--camera-frame"):
        dcjax.read_calibration(files, image_type="rectified")
    for frame, shift in ("raw", 0.2), ("rectified", 0.1):
        found = dcjax.read_calibration(files, image_type="rectified", camera_frame=frame)
        assert found.mount[0] == pytest.approx(shift)


def test_what_only_the_user_knows_is_asked_for(rng):
    cases = layouts(*random_rig(rng, 0.1))
    for layout, statements, flag in (
        ("kalibr", {"camera": "cam1"}, "imu, cam0, cam1.*--lidar"),
        ("kalibr", {"lidar": "imu"}, "cam0, cam1.*--camera"),
        ("kalibr", {"camera": "cam0"}, "'omni', which is not supported"),
        ("ros messages", {"image_type": "raw"}, "top, base, eye.*--lidar"),
        ("matrix", {"camera": 3}, "lidar, camera.*--camera"),
    ):
        with pytest.raises(InputError, match=flag):
            dcjax.read_calibration(cases[layout][0], **statements)
    # This rotation is its own inverse, so the rig check could not notice another tool's direction.
    rigid = [-1, 0, 0, 0, 0, 0, -1, 0.2, 0, -1, 0, 0, 0, 0, 0, 1]
    autoware = cases["autoware"][0][0] | {"CameraExtrinsicMat": rigid}
    with pytest.raises(InputError, match="--direction"):
        dcjax.read_calibration(autoware)
    assert dcjax.read_calibration(autoware, direction="lidar_to_camera").mount == (0, -0.2, 0)


def test_intrinsics_need_no_statement_about_the_lidar(rng):
    four, *_ = rig = random_rig(rng, 0.1)
    for layout in "stated order", "all named", "koide":
        found = read_intrinsics(layouts(*rig)[layout][0])
        assert found.intrinsics.flat[[0, 4, 2, 5]].tolist() == four


@pytest.mark.parametrize(
    ("names", "statements"),
    [
        ("autoware.yaml", {}),
        ("fastlivo2_camera.yaml fastlivo2_rig.yaml", {}),
        ("kalibr_camchain.yaml", {"lidar": "imu"}),
        ("koide_calib.json", {}),
        ("livox_calib.yaml livox_extrinsic.txt", {"direction": "lidar_to_camera"}),
        ("opencalib_intrinsic.json opencalib_extrinsic.json", {}),
        ("ros_camera_info.yaml rellis_transforms.yaml", {"image_type": "raw"}),
        ("nuscenes_calibrated_sensor.json", None),
        ("sustech.json", None),
        ("tracking.txt", None),
        ("one_camera.txt", None),
        ("one_camera_object.txt", None),
    ],
)
def test_the_tools_own_files(names, statements, shared):
    paths = [shared / "cases/calibrations" / name for name in names.split()]
    found = dcjax.read_calibration(paths, **statements or {})
    points = np.array([(10, 0, 0), (8, 1.5, -0.5), (12.5, -2, 0.75)])
    depth, _ = found.undistorted((480, 640)).project(points)
    np.testing.assert_allclose(depth[(196, 233, 161), (288, 153, 401)], (9.86, 7.803, 12.434), 1e-4)
    assert found.distortion[:4] == (() if statements is None else (-0.12, 0.05, 0.001, -0.002))


def test_the_distortion_cases(shared):
    base, by_name, fisheye = (
        dcjax.read_calibration(shared / f"cases/distortion/{name}.yaml")
        for name in ("base", "distortion_named", "distortion_nested_fisheye")
    )
    np.testing.assert_array_equal(all_numbers(by_name), all_numbers(base))
    assert (fisheye.distortion, fisheye.fisheye) == (base.distortion[:4], True)


def test_kittis_scan_lands_on_its_own_projection(shared, tmp_path):
    day = shared / "data/kitti/2011_09_26"
    points = dcjax.read_points(next(day.rglob("*.bin")))
    camera = dcjax.read_calibration(day)
    depth = dcjax.project(points, camera.intrinsics, camera.lidar_to_camera, camera.size)
    theirs = dcjax.read_depth(next((shared / "data/kitti/train").rglob("*.png")), "kitti")
    assert np.count_nonzero(depth) == pytest.approx(19_150, abs=50)
    low = cv2.erode(np.where(theirs > 0, theirs, np.inf), np.ones((7, 7)))
    high = cv2.dilate(theirs, np.ones((7, 7)))
    assert np.mean(((low < 1.02 * depth) & (depth < 1.02 * high))[depth > 0]) > 0.97

    # The object benchmark keeps the same numbers in one file.
    entries = dict(
        line.split(": ") for path in day.glob("*.txt") for line in path.read_text().splitlines()
    )
    transform = np.c_[np.reshape(entries["R"].split(), (3, 3)), entries["T"].split()]
    text = (
        f"P2: {entries['P_rect_02']}\nP3: {entries['P_rect_03']}\nR0_rect: {entries['R_rect_00']}\n"
    )
    (tmp_path / "000005.txt").write_text(f"{text}Tr_velo_to_cam: {' '.join(transform.ravel())}\n\n")
    for path in (tmp_path / "000005.txt", day / "calib_cam_to_cam.txt"):
        np.testing.assert_allclose(
            dcjax.read_calibration(path).lidar_to_camera, camera.lidar_to_camera
        )
    assert dcjax.read_calibration(day, camera=3).mount[0] == pytest.approx(-0.47, abs=0.01)
