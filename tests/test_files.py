import pytest

from chap.errors import DataError
from chap.files import printable, read_lines, replacing, write_text


def test_only_line_ends_end_a_line(tmp_path):
    (tmp_path / "in").write_bytes("\ufeffa\r\nb\x85c\u2028d\r\ufeffe\n\nf".encode())
    assert [*read_lines(tmp_path / "in")] == ["a", "b\x85c\u2028d", "e", "", "f"]


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-le"])
def test_other_encodings_are_named(tmp_path, encoding):
    (tmp_path / "in").write_text("café" if encoding == "latin-1" else "cafe", encoding=encoding)
    with pytest.raises(DataError, match="in, line 1: this is not UTF-8"):
        [*read_lines(tmp_path / "in")]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    write_text(tmp_path / "out", "old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "out") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_private_file_stays_private_and_a_link_stays_a_link(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    write_text(tmp_path / "link", "new")
    assert (tmp_path / "real").read_text() == "new"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


def test_a_file_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    for path in (f"{tmp_path}/new/", tmp_path, tmp_path / "file/inside"):
        with pytest.raises(DataError, match="cannot write"):
            write_text(path, "text")


def test_a_terminal_is_sent_no_commands():
    assert printable("a\x1b[2J\tb\n") == "a\\x1b[2J\tb\n"
