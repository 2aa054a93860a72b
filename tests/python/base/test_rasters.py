"""Volumes, slides and GeoTIFF through ooc-run, written and read back by other libraries."""

import gzip
import io
import json
import struct
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from models import ooc_run
from PIL import Image

RANDOM = np.random.default_rng(0)
AFFINE = np.array([[0, -0.8, 0, 30], [1.5, 0, 0, -20], [0, 0, 2.5, 7], [0, 0, 0, 1]])
GEO_KEYS = (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32633)


def write_graph(image, layers=({"op": "identity"},), mask=None, **sections):
    """With no mask, the output stands for numbers."""
    graph = {"inputs": {"image": image}, "layers": list(layers), **sections}
    if mask:
        graph["inputs"]["mask"] = mask
        graph |= {"loss": {"op": "cross_entropy", "target": "mask"}, "optimizer": {"op": "sgd"}}
    elif len(image["shape"]) == 4 or image["shape"][0] not in (1, 3):
        graph["inputs"]["target"] = {"shape": image["shape"]}
        graph["loss"] = {"op": "mse", "target": "target"}
    Path("graph.json").write_text(json.dumps(graph))


def predict(source, *flags, status=0):
    arguments = ["predict", "graph.json", "--input", source, "--out", "out", *flags]
    return ooc_run(*arguments, status=status)


def summary_of(*arguments):
    return json.loads(subprocess.check_output([sys.executable, "-m", "ooc", *arguments, "--json"]))


def save_nifti(name, values, affine=AFFINE):
    Path(name).parent.mkdir(exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(values, affine), name)


def geo_tags(left=500_000.0, pixel=10.0):
    return [
        (33550, "d", 3, (pixel, pixel, 0.0)),
        (33922, "d", 6, (0.0, 0.0, 0.0, left, 4_000_000.0, 0.0)),
        (34735, "H", len(GEO_KEYS), GEO_KEYS),
        (34737, "s", 0, "WGS 84 / UTM zone 33N|"),
    ]


@pytest.mark.parametrize(
    "name, kind, dtype, channels",
    [
        ("a.nii.gz", nibabel.Nifti1Image, "<f4", 1),
        ("a.nii", nibabel.Nifti1Image, ">i2", 1),
        ("a.NII.GZ", nibabel.Nifti2Image, "<u1", 4),
        ("a.b.nii", nibabel.Nifti2Image, ">f8", 2),
    ],
)
def test_a_volume_comes_back_with_its_values_and_its_affine(name, kind, dtype, channels):
    shape = (9, 7, 5, channels)[: 3 if channels == 1 else 4]
    image = kind(RANDOM.normal(50, 20, shape), AFFINE, kind.header_class(endianness=dtype[0]))
    image.set_data_dtype(dtype)  # Integers get a scale factor.
    image.set_qform(AFFINE, 1)
    nibabel.save(image, name)
    write_graph({"shape": [channels, 8, 4, 12]})
    predict(name)
    result = nibabel.load(f"out/{name.lower()}")
    np.testing.assert_allclose(result.get_fdata(), nibabel.load(name).get_fdata(), 1e-6, 1e-5)
    np.testing.assert_allclose(result.get_sform(), AFFINE, atol=1e-6)
    np.testing.assert_allclose(result.get_qform(), AFFINE, atol=1e-5)


def test_a_smaller_result_covers_the_same_part_of_the_world():
    save_nifti("a.nii", np.indices((8, 6, 4), "f4")[0])
    pool = {"op": "avg_pool3d", "kernel_size": 2}
    graph = {"inputs": {"image": {"shape": [1, 4, 6, 8]}}, "layers": [pool]}
    Path("graph.json").write_text(json.dumps(graph))
    predict("a.nii")
    result = nibabel.load("out/a.nii")
    x = result.get_fdata()[3, 0, 0]
    np.testing.assert_allclose(result.affine @ [3, 0, 0, 1], AFFINE @ [x, 0.5, 0.5, 1], atol=1e-5)


def test_a_volume_is_clipped_and_then_standardized_without_its_padding():
    values = RANDOM.normal(1e4, 300, (9, 7, 5, 2)).astype("f4")
    save_nifti("a.nii", values)
    write_graph({"shape": [2, 16, 16, 16], "clip": [9800, 10400], "standardize": True})
    predict("a.nii")
    kept = values.clip(9800, 10400).astype("f8")
    wanted = (kept - kept.mean((0, 1, 2))) / kept.std((0, 1, 2))
    np.testing.assert_allclose(nibabel.load("out/a.nii").get_fdata(), wanted, atol=1e-5)


def write_scans(count=6):
    for index in range(count):
        labels = RANDOM.integers(3, size=(10 + index, 9, 14 - index)).astype("u1")
        save_nifti(f"images/{index}.nii.gz", labels * 100 + RANDOM.normal(0, 5, labels.shape))
        save_nifti(f"labels/{index}.nii.gz", labels)


INIT = ["init", "unet", "--images", "images/*.nii.gz", "--masks", "labels/*.nii.gz"]


def test_from_init_to_prediction_on_volumes_of_mixed_sizes():
    write_scans()
    assert "volumes padded to 16 wide, 10 high and 14 deep" in ooc_run(*INIT, "--width", "8")
    graph = json.loads(Path("graph.json").read_text())
    graph["optimizer"]["lr"] = 0.03
    graph["data"] |= {"flip": "all", "augment": {"contrast": 0.1, "noise": 0.01}}
    Path("graph.json").write_text(json.dumps(graph))
    counts = summary_of("data", "graph.json")["train"]["labels"]["mask"]
    assert sum(counts.values()) == 5 * 16 * 10 * 14 > counts["255"] > 0
    ooc_run("graph.json", "--steps", "60", "--device-memory", "1MiB")
    predict("images", "--weights", "runs/graph/weights.safetensors")
    for name in ("0.nii.gz", "5.nii.gz"):
        result, labels = nibabel.load(f"out/{name}"), nibabel.load(f"labels/{name}")
        assert result.get_data_dtype() == "u1"
        assert (result.get_fdata() == labels.get_fdata()).mean() > 0.95


def first_loss(shape, **data):
    layers = [{"op": "conv3d", "out_channels": 3, "kernel_size": 1}]
    data["train"] = {"image": "images/*.nii.gz", "mask": "labels/*.nii.gz"}
    write_graph({"shape": [1, *shape]}, layers, {"shape": shape, "classes": 3}, data=data)
    ooc_run("graph.json", "--steps", "1", "--overwrite")
    return np.genfromtxt("runs/graph/metrics.csv", delimiter=",", names=True)["loss"]


def test_the_loss_ignores_padding_and_flips_move_image_and_mask_alike():
    write_scans(1)
    exact = first_loss([14, 9, 10])
    assert first_loss([16, 12, 20], flip="all") == pytest.approx(exact, 1e-5)
    assert first_loss([16, 10, 10], augment={"quarter_turns": True}) == pytest.approx(exact, 1e-5)
    assert first_loss([16, 4, 10], fit="crop") != pytest.approx(exact, 1e-5)


@pytest.mark.parametrize(
    "size, affine",
    [
        ((10, 9, 13), AFFINE),
        ((10, 9, 14), AFFINE + np.outer([1, 0, 0, 0], [0, 0, 0, 1])),
        ((10, 9, 14), AFFINE @ np.diag([-1, 1, 1, 1])),
    ],
)
def test_an_image_and_a_mask_on_different_grids_are_refused(size, affine):
    write_scans(2)
    save_nifti("labels/0.nii.gz", np.zeros(size, "u1"), affine)
    ooc_run(*INIT)
    error = ooc_run("graph.json", status=2)
    assert "labels/0.nii.gz" in error and "grids differ" in error


def with_sides(data, side):
    return data[:42] + struct.pack("<3h", side, side, side) + data[48:]


def as_nifti_2_with_axes(data, count):
    data = nibabel.Nifti2Image(nibabel.Nifti1Image.from_bytes(data).dataobj, AFFINE).to_bytes()
    return data[:16] + struct.pack("<q", count) + data[24:]


def with_wrong_checksum(data):
    return gzip.compress(data)[:-8] + bytes(4) + struct.pack("<I", len(data))


@pytest.mark.parametrize(
    "name, damage, cause",
    [
        ("a.nii", lambda data: data[:-1], "too short"),
        ("a.nii", lambda data: data[:200], "cut short"),
        ("a.nii", lambda data: b"", "empty"),
        ("a.nii", lambda data: bytes(len(data)), "not NIfTI"),
        ("a.nii.gz", lambda data: gzip.compress(data)[:-300], "cut short"),
        ("a.nii.gz", with_wrong_checksum, "damaged"),
        ("a.nii", lambda data: as_nifti_2_with_axes(data, 16387), "header is damaged"),
        ("a.nii", lambda data: as_nifti_2_with_axes(data, -1), "header is damaged"),
        ("a.nii.gz", lambda data: gzip.compress(with_sides(data, 32000)), "header claims"),
        ("a.nii", lambda data: data[:-4] + struct.pack("<f", np.nan), "y=31, z=31"),
    ],
)
def test_a_bad_volume_is_named_with_the_cause(name, damage, cause):
    image = nibabel.Nifti1Image(RANDOM.random((32, 32, 32), "f4"), AFFINE)
    Path(name).write_bytes(damage(image.to_bytes()))
    write_graph({"shape": [1, 32, 32, 32]})
    error = predict(name, status=2)
    assert name in error and cause in error
    assert not list(Path("out").glob("*"))


@pytest.mark.parametrize(
    "dtype, settings",
    [
        ("f4", {"tile": (16, 32), "compression": "zlib", "bigtiff": True}),
        ("i2", {"rowsperstrip": 7, "byteorder": ">"}),
        ("u2", {"tile": (16, 16), "planarconfig": "separate"}),
        ("f2", {}),
    ],
)
def test_a_geotiff_of_many_bands_keeps_its_values_and_its_place(dtype, settings):
    values = (RANDOM.random((37, 300, 5)) * 1000).astype(dtype)
    settings = {"planarconfig": "contig", "photometric": "minisblack", **settings}
    stored = values if settings["planarconfig"] == "contig" else np.moveaxis(values, -1, 0)
    tifffile.imwrite("a.tif", stored, extratags=geo_tags(), **settings)
    write_graph({"shape": [5, 16, 16]})
    predict("a.tif")
    with tifffile.TiffFile("out/a.tif") as result, tifffile.TiffFile("a.tif") as source:
        assert result.pages[0].is_tiled
        assert result.geotiff_metadata == source.geotiff_metadata
        np.testing.assert_allclose(result.asarray(), values / (65535 if dtype == "u2" else 1), 1e-6)


def test_a_placed_picture_gets_a_tiff_beside_its_png_with_larger_pixels():
    tifffile.imwrite(
        "a.tif", RANDOM.integers(256, size=(8, 12, 3), dtype="u1"), extratags=geo_tags()
    )
    write_graph({"shape": [3, 8, 12]}, [{"op": "max_pool2d", "kernel_size": 2}])
    predict("a.tif")
    with tifffile.TiffFile("out/a.tif") as result:
        assert np.array_equal(result.asarray(), Image.open("out/a.png"))
        assert result.geotiff_metadata["ModelPixelScale"] == [20, 20, 0]


def test_a_mask_that_lies_elsewhere_on_the_earth_is_refused():
    tifffile.imwrite("a.tif", np.zeros((8, 8), "f4"), extratags=geo_tags())
    tifffile.imwrite("a.tiff", np.eye(8, dtype="u1"), extratags=geo_tags(500_020.0))
    ooc_run("init", "unet", "--images", "*.tif", "--masks", "*.tiff")
    assert "grids differ" in ooc_run("graph.json", status=2)


def test_a_stack_of_pages_is_a_volume_unless_it_is_cut():
    values = RANDOM.integers(4000, size=(6, 20, 10), dtype="u2")
    tifffile.imwrite("a.tif", values, imagej=True, metadata={"axes": "ZYX"})
    write_graph({"shape": [1, 8, 8, 8]})
    predict("a.tif")
    assert np.array_equal(tifffile.imread("out/a.tif"), values)
    Path("a.tif").write_bytes(Path("a.tif").read_bytes()[:-300])
    assert "a.tif: cannot read" in predict("a.tif", status=2)


@pytest.mark.parametrize("extra, channels", [("unspecified", 4), ("unassalpha", 3)])
def test_init_keeps_a_fourth_band_unless_it_is_alpha(extra, channels):
    values = RANDOM.integers(256, size=(8, 8, 4), dtype="u1")
    tifffile.imwrite("a.tif", values, photometric="rgb", extrasamples=[extra])
    tifffile.imwrite("a.tiff", np.eye(8, dtype="u1"))
    ooc_run("init", "unet", "--images", "*.tif", "--masks", "*.tiff")
    assert json.loads(Path("graph.json").read_text())["inputs"]["image"]["shape"][0] == channels


@pytest.mark.parametrize(
    "axes, truncate, cause",
    [("ZYX", True, "fewer pages"), ("TZYX", False, "several times"), ("ZCYX", False, "channels")],
)
def test_a_stack_that_is_not_one_volume_in_pages_is_refused(axes, truncate, cause):
    values = np.zeros((2, 3, 8, 8)[-len(axes) :], "u1")
    tifffile.imwrite("a.tif", values, imagej=True, truncate=truncate, metadata={"axes": axes})
    for shape in ([1, 8, 8], [1, 8, 8, 8]):
        write_graph({"shape": shape})
        assert cause in predict("a.tif", status=2)


@pytest.mark.parametrize("in_children", [False, True])
def test_each_level_of_a_pyramid_is_read(in_children):
    levels = [RANDOM.integers(256, size=(96 // n, 160 // n, 3), dtype="u1") for n in (1, 2, 4)]
    with tifffile.TiffWriter("a.svs") as file:
        file.write(levels[0], tile=(16, 16), subifds=2 if in_children else None)
        if not in_children:
            file.write(np.zeros((60, 100, 3), "u1"))  # The thumbnail.
        for level in levels[1:]:
            file.write(level, tile=(16, 16), subfiletype=1)
    for number, level in enumerate(levels):
        write_graph({"shape": [3, 8, 8], "level": number})
        predict("a.svs")
        assert np.array_equal(Image.open("out/a.png"), level)
    write_graph({"shape": [3, 8, 8], "level": 3})
    assert "its last is 2" in predict("a.svs", status=2)


def write_packed_tile(name, packed, compression, side=64):
    settings = {"shape": (side, side, 3), "dtype": "u1", "tile": (side, side), "photometric": "rgb"}
    tifffile.imwrite(name, iter([packed]), compression="zlib", **settings)
    with tifffile.TiffFile(name, mode="r+") as file:
        file.pages[0].tags["Compression"].overwrite(compression)


@pytest.mark.parametrize("compression, mode", [(33005, "RGB"), (33003, "YCbCr")])
def test_a_slide_in_jpeg_2000_is_read_unless_a_tile_is_damaged(compression, mode):
    stored = RANDOM.integers(256, size=(64, 64, 3), dtype="u1")
    packed = io.BytesIO()
    Image.fromarray(stored).save(packed, "JPEG2000", no_jp2=True)
    write_packed_tile("a.svs", packed.getvalue(), compression)
    write_graph({"shape": [3, 64, 64]})
    predict("a.svs")
    wanted = Image.frombytes(mode, (64, 64), stored.tobytes()).convert("RGB")
    assert np.abs(np.asarray(Image.open("out/a.png"), int) - wanted).max() <= 2 * (mode != "RGB")
    write_packed_tile("a.svs", packed.getvalue()[:60], compression)
    assert "a.svs: cannot read this image (at x=0, y=0" in predict("a.svs", status=2)


def test_a_jpeg_tile_that_ends_early_is_not_filled_with_grey():
    packed = io.BytesIO()
    picture = Image.fromarray(RANDOM.integers(256, size=(64, 64, 3), dtype="u1"))
    picture.save(packed, "JPEG", keep_rgb=True)
    write_graph({"shape": [3, 64, 64]})
    write_packed_tile("a.svs", packed.getvalue(), 7)
    predict("a.svs")
    assert np.array_equal(Image.open("out/a.png"), Image.open(packed))
    write_packed_tile("a.svs", packed.getvalue()[:2000], 7)
    assert "remature end" in predict("a.svs", status=2)


@pytest.mark.parametrize("side", [64, 1 << 23, 1 << 31])
def test_a_tiff_that_claims_more_than_it_has_is_refused(side):
    tifffile.imwrite("a.tif", np.ones((32, 32), "u1"), tile=(16, 16), compression="zlib")
    with tifffile.TiffFile("a.tif", mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength"):
            file.pages[0].tags[tag].overwrite(side)
    write_graph({"shape": [1, 32, 32]})
    assert "a.tif: cannot read" in predict("a.tif", status=2)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
def test_a_large_picture_is_read_in_pieces_and_kept_as_bytes(name):
    rows, columns = np.indices((2600, 2304), sparse=True)
    values = np.dstack(np.broadcast_arrays(rows, columns, rows // 7 + columns // 5)).astype("u1")
    if name == "a.tif":
        tifffile.imwrite(name, values, tile=(128, 128))
    else:
        Image.fromarray(values).save(name, compress_level=1)
    picture = Image.open(name)
    image = {"shape": [3, 2600, 2304], "mean": [0.1, 0.2, 0.3], "std": [1, 2, 4]}
    write_graph(image, [{"op": "max_pool2d", "kernel_size": 1, "stride": 9}])
    flags = ["--input", name, "--out", "out", "--device-memory", "8MiB", "--host-memory", "16MiB"]
    assert summary_of("predict", "graph.json", *flags)["traffic"]["to_device"] < 1.5 * values.size
    wanted = (np.asarray(picture)[::9, ::9] / 255 - image["mean"]) / image["std"]
    assert np.abs(Image.open("out/a.png") - 255 * wanted.clip(0, 1)).max() < 0.501

    write_graph({"shape": [3, 100, 3000]}, data={"fit": "resize"})
    predict(name, "--host-memory", "16MiB")
    wanted = picture.resize((3000, 100), Image.BILINEAR).resize(picture.size, Image.BILINEAR)
    assert np.abs(np.asarray(Image.open("out/a.png"), int) - wanted).mean() < 1


def test_a_crop_of_large_files_has_the_labels_that_lie_there():
    labels = (np.add.outer(np.arange(4200) // 3, np.arange(4100) // 50) % 5).astype("u1")
    tifffile.imwrite("a.tif", labels, tile=(256, 256))
    Image.fromarray(labels).save("a.png", compress_level=1)
    layers = [{"op": "conv2d", "out_channels": 5, "kernel_size": 1}]
    wanted = np.bincount(labels[2097:2104, 2035:2066].ravel())
    for image, mask in (("*.tif", "*.png"), ("*.png", "*.tif")):
        data = {"train": {"image": image, "mask": mask}, "fit": "crop"}
        write_graph({"shape": [1, 7, 31]}, layers, {"shape": [7, 31], "classes": 5}, data=data)
        counts = summary_of("data", "graph.json")["train"]["labels"]["mask"]
        assert counts == {str(label): count for label, count in enumerate(wanted) if count}
