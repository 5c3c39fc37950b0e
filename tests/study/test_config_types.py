import pytest


@pytest.mark.parametrize(
    "line",
    [
        "labels = [1]",
        "bad = [[1]]",
        "features = [{ a = 1 }]",
        "special_codes = { x = { a = 1 } }",
        "reading.header = [1]",
        "reading.dtypes = { x = 1 }",
        "reading.special_codes = { x = [[1]] }",
    ],
)
def test_a_wrong_type_inside_a_value_names_its_key(cli, write, tmp_path, line):
    loans, config = write("x,TARGET\n1,0\n"), write(line, "config.toml")
    status, _, errors = cli("run", loans, "--config", config, "--out", tmp_path / "out")
    assert (
        status == 2 and line.split()[0].removeprefix("reading.").replace("dtypes", "type") in errors
    )
