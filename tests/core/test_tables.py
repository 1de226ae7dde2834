import pytest

from flakescope.core.errors import FlakescopeError
from flakescope.core.tables import read_table


def numbers(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    return [
        [row.number("x_um"), row.number("y_um")] for row in read_table(tmp_path / "t.csv", {"x_um": (), "y_um": ()})
    ]


@pytest.mark.parametrize(
    "text",
    [
        "x_um,y_um\n1.5,-2\n",
        "\ufeffX (µm);Y [μm]\r\n1,5;−2\r\n;\r\n",
        "Positions, chip 4\n\nY um\tnote\tX (microns)\n-2\tbig\t1,5\n",
        "x,y\n(µm),(µm)\n1.5,-2\n",
        "x_um;y_um\n1,500;-2\n",
        "x_um\ty_um\n1,500\t-2,0\n",
        'x_um,y_um,\r"1,5", -2,\r',
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert numbers(tmp_path, text) == [[1.5, -2]]


@pytest.mark.parametrize("typed", ["12,345.5", "12.345,5", "12 345,5", "12\xa0345.5", "12'345.5"])
def test_thousands_are_read_where_they_are_plain(tmp_path, typed):
    assert numbers(tmp_path, f"x_um;y_um\n{typed};0") == [[12345.5, 0]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('x_um,y_um\n"1,500",2\n', "thousands or decimals"),
        ("x_um,y_um\n1,5,2,5\n", "more cells"),
        ("x_um,y_um\n1,2\n3,nan\n", "line 3"),
        ("x,y\n1,2\n", "no header row"),
        ("x,y\nmm,mm\n1,2\n", "no header row"),
        ("x_um;y_um\n1.500;2,5\n", "thousands or decimals"),
        ("x_um,y_um,X (µm)\n1,2,3\n", "two columns called x_um"),
        ("x_um,y_um" + "\n1,2" * 250_001, "250,000 lines"),
        ("x_um,y_um" + "," * 1000, "1,000 columns"),
    ],
    ids=lambda value: value[:30],
)
def test_doubtful_tables_are_refused(tmp_path, text, cause):
    with pytest.raises(FlakescopeError, match=cause):
        numbers(tmp_path, text)
