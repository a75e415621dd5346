import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfr.datasets.annotated import parse_annotation
from dfr.datasets.sources import read_source
from dfr.datasets.spreadsheets import csv_bytes
from dfr.datasets.tables import read_table
from dfr.errors import DfrError

CLEAN = "path,subject,yaw,camera\na/1.jpg,007,-7.5,05_1\nb/2.jpg,7,,11_0\nc/3.jpg,NA,30,05_1\n"
SAVED = {
    "clean": CLEAN,
    "byte order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("7.5", "7,5"),
    "tabs": CLEAN.replace(",", "\t"),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": 'Session 2; "new" rig\n\n' + CLEAN,
    "empty rows and columns": CLEAN.replace("\n", ",,\n,,,,,\n\n"),
    "letter case and padding": CLEAN.replace("path,subject,yaw", "Path,SUBJECT,Yaw").replace(",", " , "),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "Windows paths": CLEAN.replace("/", "\\").replace("a\\", ".\\a\\"),
    "typeset angles": CLEAN.replace("-7.5", "−7.5°").replace(",,", ",n/a,"),
    "joined with itself": CLEAN + CLEAN,
    "a row of totals": CLEAN + "Total,,22.5,\n",
    "a Markdown fence": "```csv\n" + CLEAN + "```\n",
    "totals after a gap": CLEAN + "\n,Grand Total: 3 people,,\n",
}


def manifest(folder, text):
    (folder / "m.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_source(folder / "m.csv").table


def assert_clean(table):
    assert table.columns.tolist() == ["path", "subject", "label_yaw", "camera"]
    assert table.path.tolist() == ["a/1.jpg", "b/2.jpg", "c/3.jpg"]
    assert table.subject.tolist() == ["007", "7", "NA"]
    assert table.camera.tolist() == ["05_1", "11_0", "05_1"]
    np.testing.assert_array_equal(table.label_yaw, [-7.5, np.nan, 30])


@pytest.mark.parametrize("way", SAVED)
def test_a_manifest_as_people_save_it(tmp_path, way):
    assert_clean(manifest(tmp_path, SAVED[way]))


def test_parquet(tmp_path):
    columns = {
        "Path": ["a/1.jpg", "b/2.jpg", f"{tmp_path}/c/3.jpg"],
        "subject": pd.Categorical(["007", "7", "NA"]),
    }
    table = pd.DataFrame(
        columns | {"yaw": [-7.5, None, 30], "camera": ["05_1", "11_0", "05_1"]}, index=[5, 9, 2]
    )
    table.to_parquet(tmp_path / "m.parquet")
    assert_clean(read_source(tmp_path / "m.parquet").table)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,subject\na.jpg,x\n", "needs a header that names path"),
        ("", "needs a header"),
        ("path,subject\n", "holds no images"),
        ("title\npath,yaw\n\na.jpg,left\n", "line 4: yaw is 'left'"),
        ("title\npath,subject\na.jpg,Doe, Jane\n", "line 3.*Put quotes"),
        ('path,note\n0.png,\n1.png,"Shorty\n2.png,\n3.png,5ft 9"\n', "line 3: a quotation mark"),
        ('note,path\n"Shorty,a/1\n5ft 9",a/2\n', "line 2: a quotation mark"),
        ('title\npath,note\n0.png,\n1.png,"Shorty\n2.png,\n', "line 4: a quotation mark"),
        ('path,note,yaw\n0.png,"two\nlines, this",0\n1.png,,left\n', "line 4: yaw is 'left'"),
        ("path,subject\n,x\n", "line 2: the path is empty"),
        ("path,subject,Subject\na.jpg,x,y\n", "two columns named 'subject'"),
        ("path,subject\na.jpg,x\n./a.jpg,y\n", "lines 2 and 3: a.jpg is listed twice"),
        ("path,box_left,box_top,box_right\na.jpg,1,2,3\n", "no column box_bottom"),
        ("path,subject\na.jpg,Zoë\n".encode("cp1252"), "line 2: the text is not UTF-8"),
        ("path\na.jpg\n".encode("utf-16"), "not UTF-8"),
        (b"PK\3\4workbook", "Save the table as 'CSV UTF-8'"),
        (b"PAR1 cut short", "not a readable Parquet"),
    ],
)
def test_a_bad_manifest_names_its_fault(tmp_path, text, message):
    with pytest.raises(DfrError, match=message):
        manifest(tmp_path, text)


def test_other_columns_are_numbers_only_if_nothing_is_lost(tmp_path):
    table = manifest(tmp_path, "path;age;light;code;take;size\na;31;0,5;007;1.1;1,234\nb;4;NA;7;1.10;2,000\n")
    assert table.age.tolist() == [31, 4]
    np.testing.assert_array_equal(table.light, [0.5, np.nan])
    assert table[["code", "take", "size"]].values.tolist() == [
        ["007", "1.1", "1,234"],
        ["7", "1.10", "2,000"],
    ]


def test_a_file_or_a_person_named_total_is_a_row(tmp_path):
    table = manifest(tmp_path, "subject,path\nTotal,a.jpg\nMean,total/1\nSum Lee,total.jpg\n")
    assert table.subject.tolist() == ["Total", "Mean", "Sum Lee"]


def test_accents_have_one_spelling(tmp_path):
    assert manifest(tmp_path, "path,subject\na,Zoe\u0308\nb,Zo\u00eb\n").subject.tolist() == ["Zo\u00eb"] * 2


def test_geometry_as_columns_or_as_one_cell(tmp_path):
    points = np.arange(136.0).reshape(68, 2)
    spread = {f"{axis}_{n}": [points[n, "xy".index(axis)], None] for axis in "xy" for n in range(68)}
    sides = {"Box Left": [1, 5], "box_top": 2, "box_right": 30, "box_bottom": 40.5}
    pd.DataFrame({"path": ["a.jpg"] * 2, **sides, **spread}).to_csv(tmp_path / "m.csv", index=False)
    pd.DataFrame({"path": ["a.jpg"], "box": [[1, 2, 30, 40.5]], "landmarks": [points.tolist()]}).to_parquet(
        tmp_path / "m.parquet"
    )
    for name in ("m.csv", "m.parquet"):
        first = read_source(tmp_path / name).table.iloc[0]
        annotation = parse_annotation(first.label_box, first.label_landmarks)
        assert annotation.box.tolist() == [1, 2, 30, 40.5]
        np.testing.assert_array_equal(annotation.landmarks, points)
    assert read_source(tmp_path / "m.csv").table.label_landmarks[1] == ""


@given(st.lists(st.text('ab7 ,;"=+-@\n\té€', min_size=1).map(str.strip).filter(bool), min_size=1, max_size=5))
def test_what_dfr_exports_reads_back(tmp_path_factory, names):
    file = tmp_path_factory.getbasetemp() / "exported.csv"
    file.write_bytes(csv_bytes(pd.DataFrame({"path": "a.jpg", "subject": names})))
    assert read_table(file, ["path"]).subject.tolist() == names
