"""Ultralytics' data.yaml, COCO's JSON and folders of masks, as people have them."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from results.tasks import Error, array, core, listed

BOX = {"class": 1, "label": "dog", "score": 1, "box": [25, 15, 50, 20]}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for split in "train", "val":
        Path(f"pets/images/{split}").mkdir(parents=True)
        Path(f"pets/labels/{split}").mkdir(parents=True)
        for name in "a.b", "empty", "missing":
            Image.new("RGB", (100, 50)).save(f"pets/images/{split}/{name}.jpg")
    Path("pets/labels/val/a.b.txt").write_text("1 0.5 0.5 0.5 0.4\n")
    Path("pets/labels/val/empty.txt").touch()
    Path("pets/val.txt").write_text(
        "".join(f"./{p.relative_to('pets')}\n" for p in sorted(Path("pets/images/val").iterdir()))
    )


def truths(location, task=core.Task.DETECT, root=None):
    dataset = core.Dataset.open_split(location, root, "val")
    return [dataset.load_truth(i, task, 100, 50)[1] for i in range(dataset.get_length())]


def boxes(yaml="val: images/val\nnames: [cat, dog]\n"):
    Path("pets/data.yaml").write_text(yaml)
    return [listed(truth) for truth in truths("pets/data.yaml")]


@pytest.mark.parametrize(
    "yaml",
    [
        "val: images/val\nnames: [cat, dog]",
        "\ufeffpath: .  # here\r\nval: images\\val\r\ntest:\r\nnames:\r\n  1: dog\r\n  0: cat\r\n",
        "path: ../pets\nval: [images/val/]\nnc: 2\nnames:\n- cat\n- 'dog'",
        "path: pets\nval: val.txt\nnames: {0: cat, 1: dog}",
        "path: /content/datasets/pets\nvalidation: images/val\nnames: [cat, dog]\ndownload: |\n  x",
        "val: /content/pets-3/images/val\nnames: [cat, dog]",
        "val: C:\\Users\\me\\pets\\images\\val\\\nnames: [cat, dog]",
        "val: ../images/val\nnames: [cat, dog]\nroboflow: {version: 1}",
    ],
)
def test_forms_of_data_yaml(yaml):
    assert boxes(yaml) == [[BOX], [], []]


def test_train_is_the_default_split():
    Path("pets/data.yaml").write_text("train: images/train\nval: images/val\nnames: [cat, 7]")
    dataset = core.Dataset.open("pets/data.yaml", None)

    assert Path(dataset.get_path(0)).parent.name == "train"
    assert dataset.get_label(0) == core.NO_LABEL
    assert dataset.get_class_names() == ["cat", "7"]


@pytest.mark.parametrize(
    ("yaml", "cause"),
    [
        ("names: [cat]", "has no 'val'"),
        ("names: [cat]\nval: images/test", "line 2: 'images/test' is not in 'pets'"),
        ("val: images/val\nnames:\n  0: cat\n  2: dog", "line 4: .* count from 0"),
        ("val: /content/pets/test/images", "line 1: '/content/pets/test/images' is not in"),
        ("val: images/val\nnc: 3\nnames: [cat]", "line 2: nc is not the number"),
        ("val: images/val\nnames:\n\t0: cat", "line 3: this is not YAML"),
        ("- images/val", "is not a dataset's"),
        ("val: " + "[" * 100000, "is over the limit of 64 levels"),
    ],
    ids=range(8),
)
def test_a_faulty_data_yaml(yaml, cause):
    with pytest.raises(Error, match=f"data.yaml: {cause}"):
        boxes(yaml)


@pytest.mark.parametrize(
    ("labels", "more"),
    [
        ("\ufeff\r\n1.0\t0.5  .5 5e-1 0.4 \r\n\r\n", ""),
        ("1 0.5 0.5 0.5 0.4\n1 0.5 0.5 0.5 0.4", ""),
        ("1 0.25 0.3 0.75 0.5 0.5 0.7", ""),
        ("1 0.5 0.5 0.5 0.4 0.1 0.1 2 0 0 0", "kpt_shape: [2, 3]"),
    ],
)
def test_forms_of_a_label_file(labels, more):
    Path("pets/labels/val/a.b.txt").write_text(labels)
    [box] = boxes(f"val: images/val\nnames: [cat, dog]\n{more}")[0]

    assert box == BOX | {"box": pytest.approx(BOX["box"])}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 0,5 0,5 0,5 0,4", "'0,5' is not a number"),
        ("dog 0.5 0.5 0.5 0.4", "'dog' is not a number"),
        ("2 0.5 0.5 0.5 0.4", "the class is 2, but the dataset's are 0 to 1"),
        ("1 50 25 50 20", "50 is not a fraction"),
        ("1 0.5 0.5 0.5", "it has 4 numbers"),
        ("1 0.5 0.5 0.5 0.4 0.9", "it has 6 numbers"),
    ],
)
def test_a_bad_line_is_named(line, cause):
    Path("pets/labels/val/a.b.txt").write_text(f"0 0.5 0.5 0.1 0.1\n\n{line}\n")
    with pytest.raises(Error, match=f"a.b.txt: line 3: {cause}"):
        boxes()


def test_images_with_no_folder_of_labels_are_unlabelled():
    Path("pets/labels").rename("pets/other")

    assert truths("pets/images/val") == [None] * 3


def coco(**changes):
    annotation = {"image_id": 7, "category_id": 18, "bbox": [50, 30, 100, 40]} | changes
    return {
        "categories": [{"id": 18, "name": "dog"}, {"id": 3, "name": "cat"}],
        "annotations": [annotation],
        "images": [
            {"id": 9, "file_name": "empty.jpg"},
            {"id": "7", "file_name": "a.b.jpg", "width": 200, "height": 100},
        ],
    }


@pytest.mark.parametrize("root", [None, "pets/images/val"])
def test_coco(root):
    path = "pets/labels/instances_val.json" if root is None else "truth.json"
    Path(path).write_text(json.dumps(coco(), indent="\t"))

    assert [listed(truth) for truth in truths(path, root=root)] == [[BOX], []]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps(coco(bbox=[1, 2, 3]), indent=1), "line 13, column 3: .* bbox"),
        (json.dumps(coco(category_id=4)), "line 1, .* category_id"),
        (json.dumps(coco())[:-9], "line 1, "),
        (json.dumps(coco()).replace("a.b", "c").replace("empty", "d"), "none of the listed"),
        ("[]", "is not COCO's JSON"),
        ("[" * 100000, ".* over 64 levels"),
    ],
    ids=range(6),
)
def test_faulty_coco(text, cause):
    Path("truth.json").write_text(text)
    with pytest.raises(Error, match=f"truth.json: {cause}"):
        truths("truth.json", root="pets/images/val")


@pytest.mark.parametrize("mode", ["L", "P", "P4", "I;16", "RGB", "LA"])
def test_masks(mode):
    classes = np.random.default_rng(0).integers(0, 9, (50, 100), np.uint8)
    mask = Image.fromarray(classes)
    if mode.startswith("P"):
        mask.putpalette(bytes(range(200, 152, -1)))
    else:
        mask = Image.fromarray(classes.astype(np.uint16)) if mode == "I;16" else mask.convert(mode)
    Path("pets/masks/val").mkdir(parents=True)
    mask.save("pets/masks/val/a.b.png", bits=4 if mode == "P4" else 8)
    found = truths("pets", core.Task.SEGMENT)

    assert [truth is not None for truth in found] == [False] * 3 + [True, False, False]
    assert np.array_equal(array(found[3].get(0).get_mask()), classes)


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("val/images", "val/masks"),
        ("Images", "Masks"),
        ("img_dir", "ann_dir"),
        ("images", "labels"),
    ],
)
def test_layouts_of_masks(images, masks):
    for folder, mode in (images, "RGB"), (masks, "L"):
        Path("roads", folder).mkdir(parents=True)
        Image.new(mode, (100, 50), 3).save(f"roads/{folder}/a.png")
    [truth] = truths("roads", core.Task.SEGMENT)

    assert array(truth.get(0).get_mask()).min() == 3


@pytest.mark.parametrize(
    ("mask", "format", "cause"),
    [
        (Image.new("RGB", (100, 50), "red"), "PNG", "is in colour"),
        (Image.new("L", (50, 100)), "PNG", "the mask is 50 by 100 pixels"),
        (Image.new("L", (100, 50)), "JPEG", "cannot be read as PNG"),
    ],
)
def test_a_faulty_mask(mask, format, cause):
    Path("pets/masks/val").mkdir(parents=True)
    mask.save("pets/masks/val/a.b.png", format)
    with pytest.raises(Error, match=f"a.b.png: {cause}"):
        truths("pets", core.Task.SEGMENT)
