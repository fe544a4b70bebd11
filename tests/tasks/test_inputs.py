import unicodedata
from contextlib import suppress

import penman
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chap.errors import DataError
from chap.files import MAX_LINE, find_files
from chap.parser import Result
from chap.tasks import AMR, Malformed, sentence_of
from chap.tasks.inputs import Input, read_inputs
from chap.testing import check_graph
from tests.helpers import CASES

CLEAN = (CASES / "files/clean.txt").read_bytes()
PIECES = [
    *b'( ) / : " \\ ~e.1 # ::snt ::id a b :r -of \xff \x00 \xef\xbb\xbf {"text": } [ null'.split(),
    b" ",
    b"\n",
    b"\r",
]


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("inputs") / "file"


@st.composite
def damaged(draw):
    at = draw(st.integers(0, len(CLEAN)))
    return (
        CLEAN[:at]
        + b"".join(draw(st.lists(st.sampled_from(PIECES))))
        + CLEAN[at + draw(st.integers(0, 99)) :]
    )


@given(st.binary() | damaged())
def test_any_bytes_give_valid_graphs_or_the_projects_own_error(file, content):
    file.write_bytes(content)
    with suppress(DataError):
        assert all(isinstance(each, Input | Malformed) for each in read_inputs(file))
        for entry in AMR().entries(file):
            if not isinstance(entry, Malformed):
                check_graph(entry)


@given(
    st.text(st.characters() | st.sampled_from('\0\ud800:# \n"')),
    st.dictionaries(st.text(":s n\ntid"), st.text(": snt\n")),
)
def test_any_sentence_with_any_fields_is_one_entry_in_a_file(file, text, fields):
    entry = Result(text, "too-long", AMR()).entry(fields)
    file.write_text(f"{entry}\n\n{entry}\n\n", encoding="utf-8")
    assert [graph.metadata["status"] for graph in AMR().read(file)] == ["too-long"] * 2
    assert len(penman.load(file, encoding="utf-8")) == 2


def test_a_sentence_past_the_line_limit_still_reads_back(file):
    file.write_text(Result("x" * 2 * MAX_LINE, "too-long", AMR()).entry(), encoding="utf-8")
    assert [sentence_of(graph)[-2:] for graph in AMR().read(file)] == ["x…"]


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
def test_files_joined_without_a_last_line_end_keep_every_field(file, mark):
    file.write_bytes((mark + CLEAN.strip()) * 2)
    assert [graph.metadata["id"] for graph in AMR().read(file)] == [*"123123"]
    file.write_bytes((mark + b"(a / b)") * 2)
    assert len(AMR().read(file)) == 2


def test_accents_are_learnt_and_scored_the_same_in_either_encoding(file):
    file.write_text(unicodedata.normalize("NFD", '(c / café :op1 "É")'), encoding="utf-8")
    [graph] = AMR().read(file)
    assert AMR().prepare(graph).triples == [("c", ":instance", "café"), ("c", ":op1", '"É"')]
    assert AMR().score([graph], [AMR().prepare(graph)]).smatch.f1 == 1


@pytest.mark.parametrize(
    "first", ["# A title", "(a) Go.", "(and / or not) Go.", "{Go} now.", "", "# ::id 7 is here"]
)
def test_text_is_not_taken_for_another_format(file, first):
    file.write_text(f"{first}\nGo.\n")
    assert [each.text for each in read_inputs(file)] == [first, "Go."]


def test_graphs_without_sentences_are_not_parsed_as_text(file):
    file.write_text("(a / b :r (c / d))\n(e / f)\n")
    assert [(each.line, "no sentence" in each.cause) for each in read_inputs(file)] == [(1, True), (2, True)]


def test_a_folder_or_a_pattern_is_read_in_order_of_names(tmp_path):
    (folder := tmp_path / "split[1]" / "training").mkdir(parents=True)
    for name in ("b.txt", "a.txt", ".DS_Store", "a.txt~"):
        (folder / name).write_text(f"# AMR release; corpus: {name}\n\n# ::id {name}\n(x / y)")
    for path in (folder, tmp_path / "*/*/*.txt", tmp_path / "**"):
        assert [graph.metadata["id"] for graph in AMR().read(path)] == ["a.txt", "b.txt"]
    with pytest.raises(DataError, match="includes the folder"):
        find_files(folder.parent)
    with pytest.raises(DataError, match="no file is there"):
        find_files(folder / "*.amr")


@pytest.mark.parametrize(
    "text",
    [
        "# ::tok A\n# ::tok B",
        "% a remark\np1\nA\nant.n.01\n\np2\nB\nbee.n.01",
        "A\tant.n.01\t\nB\tbee.n.01\t",
        '{"text": "A"}\n{"text": "B"}',
    ],
)
def test_a_format_is_told_from_the_content(file, text):
    file.write_text(text)
    assert [each.text for each in read_inputs(file)] == ["A", "B"]


@pytest.mark.parametrize(
    "text", ["A title\n\n# ::snt A\n(a / b)", '[\n {"text": "A"}\n]', "A b.\nant.n.01\n\nB\nbee.n.01\n"]
)
def test_a_structured_file_that_does_not_fit_is_not_parsed_as_text(file, text):
    file.write_text(text)
    assert isinstance(next(read_inputs(file)), Malformed)
