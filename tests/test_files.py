import pytest

from app.files import whole_file


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "state"
    path.write_bytes(b"old")

    def write_half():
        with whole_file(path, previous=tmp_path / "previous") as file:
            file.write(b"ne")
            raise OSError("the disk is full")

    with pytest.raises(OSError, match="full"):
        write_half()
    assert {each.name: each.read_bytes() for each in tmp_path.iterdir()} == {"state": b"old"}
