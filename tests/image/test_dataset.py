"""Folders and lists as people have them."""

import os
import re

import pytest

JPEG = b"\xff\xd8\xff\xe0"
NAMES = ["a.jpg", "sub/my cat, 2.JPG", "猫 3"]
LABELLED = list(zip(NAMES, [7, 0, 10], strict=True))
UNLABELLED = [(name, -1) for name in NAMES]


def fill(folder, names, content=JPEG):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def entries(dataset, folder):
    return [
        (os.path.relpath(dataset.get_path(i), folder), dataset.get_label(i))
        for i in range(dataset.get_length())
    ]


@pytest.fixture
def listing(qc):
    return lambda folder: entries(qc.core.Dataset.open(str(folder), None), folder)


@pytest.fixture
def read_list(qc, tmp_path):
    fill(tmp_path, NAMES)

    def read(text, encoding="utf-8"):
        (tmp_path / "list.txt").write_bytes(text.encode(encoding))
        return entries(qc.core.Dataset.open(str(tmp_path / "list.txt"), None), tmp_path)

    return read


def rows(pattern, end="\n"):
    lines = [pattern.format(path=path, label=label) for path, label in LABELLED]
    return end.join(lines) + end


def test_a_folder_gives_its_images_in_order(listing, tmp_path):
    fill(
        tmp_path,
        [
            "b.PNG",
            "no extension",
            "a.jpg",
            ".hidden.jpg",
            "._a.jpg",
            ".git/c.jpg",
            "__MACOSX/d.jpg",
        ],
    )
    fill(
        tmp_path,
        ["Thumbs.db", "notes.txt", ".DS_Store", "damaged.jpg"],
        b"BM is not enough to be a bitmap",
    )
    os.mkfifo(tmp_path / "pipe")
    assert listing(tmp_path) == [
        (name, -1) for name in ["a.jpg", "b.PNG", "damaged.jpg", "no extension"]
    ]


def test_class_folders_give_labels(listing, tmp_path):
    fill(tmp_path / "named", ["dog/old/1.jpg", "bird/2.jpg", "loose.jpg"])
    (tmp_path / "named/cat").mkdir()
    assert listing(tmp_path / "named") == [
        ("bird/2.jpg", 0),
        ("dog/old/1.jpg", 2),
        ("loose.jpg", -1),
    ]
    fill(tmp_path / "numbered", ["10/a.jpg", "007/a.jpg", "9/a.jpg", "notes/.keep"])
    assert [label for _, label in listing(tmp_path / "numbered")] == [7, 10, 9]


def test_links_are_followed_but_loops_are_not(listing, tmp_path):
    fill(tmp_path, ["photos/a/1.jpg", "elsewhere/2.jpg", "neighbour/3.jpg"])
    for link, target in [("a/up", ".."), ("above", ".."), ("b", "../elsewhere"), ("self", "self")]:
        (tmp_path / "photos" / link).symlink_to(target)
    assert listing(tmp_path / "photos") == [("a/1.jpg", 0), ("b/2.jpg", 1)]


def test_nothing_to_read_is_an_error(listing, tmp_path):
    with pytest.raises(Exception, match=f"{tmp_path.name}: the folder has no images"):
        listing(tmp_path)
    with pytest.raises(Exception, match="absent: cannot be read"):
        listing(tmp_path / "absent")


def test_one_image(qc, tmp_path):
    fill(tmp_path, ["photo"])
    dataset = qc.core.Dataset.open(str(tmp_path / "photo"), None)
    assert entries(dataset, tmp_path) == [("photo", -1)]
    assert dataset.read(0).get_data() == JPEG


@pytest.mark.parametrize(
    "text",
    [
        rows("{path}\t{label}"),
        rows("{path} {label}"),
        rows("  {path}   {label} "),
        rows("{path},{label}"),
        rows("{path} ; {label}.0;;"),
        rows('"{path}","{label}"'),
        rows("{label}\t{path}"),
        rows("{label} {path}"),
        rows("./{path}\t00{label}\tsome name"),
        rows("{path}\t{label}", "\r"),
        rows("{path}\t{label}", "\n\t\n\n"),
        rows("{path}\t{label}").replace("/", "\\"),
        rows("{path}\t{label}").replace("\t", " ", 1),
        "\ufeff" + rows("{path},{label}", "\r\n"),
        "file name,truth\n" + rows("{path},{label}"),
        "My photos\n\nimage label\n" + rows("{path} {label}"),
        "# comment\n" + rows("{path}\t{label}", "\n#b.jpg\t1\n"),
        ",Image,Width,Class ID\n" + rows('5,"{path}",640,{label}'),
    ],
)
def test_lists_with_labels(read_list, text):
    assert read_list(text) == LABELLED


@pytest.mark.parametrize(
    "text",
    [
        rows("{path}"),
        "path\n" + rows('"{path}"'),
        rows("{path}\t-1"),
        "id,file\n" + rows('{label},"{path}"'),
        "file\twidth\theight\n" + rows("{path}\t640\t480"),
    ],
)
def test_lists_without_labels(read_list, text):
    assert read_list(text) == UNLABELLED


@pytest.mark.parametrize("separator", "\t, ")
def test_names_are_numbered_in_sorted_order(read_list, separator):
    text = separator.join(["a.jpg", "white shark\n猫 3", "tabby\na.jpg", "ant"])
    assert [label for _, label in read_list(text)] == [2, 1, 0]


def test_missing_files_stay_listed(qc, read_list, tmp_path):
    assert read_list("gone 1.jpg 4\na.jpg 5\nlost 6") == [
        ("gone 1.jpg", 4),
        ("a.jpg", 5),
        ("lost", -1),
    ]
    with pytest.raises(qc.Error, match="gone 1.jpg: cannot be read"):
        qc.core.Dataset.open(str(tmp_path / "list.txt"), None).read(0)


def test_root(qc, tmp_path):
    fill(tmp_path, ["photos/a.jpg", "b.jpg"])
    (tmp_path / "list").write_text(f"a.jpg\n{tmp_path}/b.jpg")
    dataset = qc.core.Dataset.open(str(tmp_path / "list"), str(tmp_path / "photos"))
    assert entries(dataset, tmp_path) == [("photos/a.jpg", -1), ("b.jpg", -1)]


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        ("", "utf-8", "lists no images"),
        ("path,label\n", "utf-8", "lists no images"),
        ("path,label\nb.jpg,1", "utf-8", "'b.jpg' on line 2 is not in"),
        ("a.jpg\t1", "utf-16", "save a list as UTF-8"),
        ("a.jpg,640,480,3", "utf-8", "line 1: several columns could be the label"),
        ("a.jpg\t1\na.jpg\tl0", "utf-8", "line 2: the label 'l0' is a name"),
        ("a.jpg\t1.5", "utf-8", "line 1: the label 1.5 is not a whole number"),
    ],
)
def test_lists_that_cannot_be_used(qc, read_list, text, encoding, cause):
    with pytest.raises(qc.Error, match="list.txt: .*" + re.escape(cause)):
        read_list(text, encoding)


def test_shards_and_shuffles(qc, listing, tmp_path):
    fill(tmp_path, [f"{i % 3}/{i}.jpg" for i in range(20)])
    whole = listing(tmp_path)

    def select(shard, seed=None):
        dataset = qc.core.Dataset.open(str(tmp_path), None)
        dataset.shard(shard)
        if seed is not None:
            dataset.shuffle(seed)
        return entries(dataset, tmp_path)

    assert [select(f"{part + 1}/3") for part in range(3)] == [whole[part::3] for part in range(3)]
    assert select("1/1", 5) == select("1/1", 5) != select("1/1", 6)
    assert sorted(select("1/1", 5)) == whole
    for shard in ["0/8", "9/8", "3", "1/0", "21/30"]:
        with pytest.raises(qc.Error, match=f"shard.*{shard}"):
            select(shard)


def test_a_blank_class_name_is_reported_with_its_line(qc, tmp_path):
    (tmp_path / "names.txt").write_text("cat\n\ndog\n\n")

    assert qc.core.class_names_load_for(str(tmp_path / "names.txt"), 2) == ["cat", "dog"]
    with pytest.raises(qc.Error, match="has 2 names, but the model has 3 classes; line 2 is blank"):
        qc.core.class_names_load_for(str(tmp_path / "names.txt"), 3)
