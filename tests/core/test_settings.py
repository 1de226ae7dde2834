import pytest

from flakescope.core.errors import FlakescopeError
from flakescope.core.settings import read_yaml
from flakescope.core.terrace import Search


def load(tmp_path, content):
    path = tmp_path / "search.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Search.load(path)


def test_an_unknown_key_is_named_with_the_nearest_valid_one(tmp_path):
    with pytest.raises(FlakescopeError, match="'oxid_nm', did you mean 'oxide_nm'"):
        load(tmp_path, "material: hbn\noxid_nm: 90\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_windows_files_read_like_clean_ones(tmp_path, encoding):
    text = "# µm\r\nmaterial: hbn\r\n\r\noxide_nm: 090\r\nlayers: 1–4\r\n"
    assert load(tmp_path, text.encode(encoding)) == Search(material="hbn", oxide_nm=90, layers=(1, 4))


@pytest.mark.parametrize("key", ["pixel_µm", "pixel_μm", "Pixel_UM"])
def test_keys_and_choices_may_be_spelled_freely(tmp_path, key):
    search = load(tmp_path, f"Material: hbn\n{key}: 0.50\nengine: Scout")
    assert search == Search(material="hbn", pixel_um=0.5, engine="scout")


def test_an_empty_key_has_its_default(tmp_path):
    assert load(tmp_path, "material: hbn\nengine:\nlayers:") == Search(material="hbn")


@pytest.mark.parametrize("typed", ["1.10", "010", "1:30", "no", "On", "2026-03-04", "12", "1.5"])
def test_text_stays_as_it_is_typed(tmp_path, typed):
    assert load(tmp_path, f"material: {typed}").material == typed


def test_plain_numbers_and_booleans_keep_their_types(tmp_path):
    (tmp_path / "a.yaml").write_text("[3, -0.5, True, false, null]")
    assert repr(read_yaml(tmp_path / "a.yaml")) == "[3, -0.5, True, False, None]"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("material: hbn\nmaterial: mos2", "given twice"),
        ("material: hbn\nMaterial: mos2", "given twice"),
        ("material: hbn\npixel_um: 0,38", "'0,38' should be a number with a decimal point"),
        ("material:\n\thbn", "not tabs"),
        ("material:\xa0hbn\nlayers: 1", "no-break space"),
        ("# µm\nmaterial: hbn".encode("cp1252"), "UTF-8"),
        ("material: hbn\nlayers: " + "9" * 400, "less than or equal to 1000000"),
        ("material: &a [*a]", "50,000 values"),
        ('material: "C:\\Users\\x.yaml"', "Windows paths"),
        ("material: hbn\nlayers: 4-1", "runs backwards"),
        ("material: hbn\noxide_nm: .nan", "oxide_nm"),
        ("material: hbn\nlayers: 1\nthickness_nm: 5-9", "not both"),
        ("material: " + "[" * 5000, "32 levels"),
        ("a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "50,000 values"),
        ("#" * 1_000_001, "limit is 1 MB"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files_name_the_cause(tmp_path, text, cause):
    with pytest.raises(FlakescopeError, match=cause):
        load(tmp_path, text)
