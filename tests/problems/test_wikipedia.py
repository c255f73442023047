import bz2
import gzip
import hashlib
import json
import shutil
from xml.sax.saxutils import escape

import pytest

from shardwright import registry
from shardwright.problems.formats import mediawiki
from shardwright.problems.wikipedia_xml import LanguagemodelWikiXmlV8kL1k, cut_at_lines
from shardwright.registry.testing import check_problem
from support.servers import serve
from support.text import built, checked, rows, skipped

HEAD = '<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/">\n<namespace key="14">Kategorie</namespace>\n'
END = "</mediawiki>\n"


def page(title, text, namespace=0, extra=""):
    body = f'<text bytes="1">{escape(text)}</text>' if text else "<text />"
    return f"<page>\n<title>{title}</title><ns>{namespace}</ns>{extra}<revision><id>1</id>{body}</revision></page>\n"


def multistream(*pieces):
    return b"".join(bz2.compress(piece.encode()) for piece in pieces)


def from_file(folder, content, **options):
    (folder / "dump").write_bytes(content)
    return built(registry.get("wikipedia", path=folder / "dump", **{"clean": False, **options}), folder)


def test_only_articles_with_text_are_kept(tmp_path):
    others = page("R", "#REDIRECT", extra='<redirect title="A" />') + page("Talk:A", "hm", 1) + page("Empty", "")
    dump = multistream(HEAD, page("A &amp; B", "<page> é") + others, page("C", "last"), END)
    name = "zh_min_nanwiki-latest-pages-articles-multistream.xml.bz2"
    data = checked("wikipedia", tmp_path, {name: dump}, language="zh-min-nan", clean=False)
    assert rows(data) == [("A & B", "<page> é"), ("C", "last")]
    assert skipped(data) == {"no text": 1, "not an article": 1, "redirect": 1}


@pytest.mark.parametrize("step", [1, 5, 13, 64, 200])
@pytest.mark.parametrize("compressed", [False, True])
def test_each_page_is_read_once_wherever_the_spans_and_blocks_end(tmp_path, monkeypatch, step, compressed):
    xml, path = HEAD + "".join(page(n, "x" * 40 * n) for n in range(4)) + END, tmp_path / "dump"
    path.write_bytes(
        multistream(*(xml[n : n + step] for n in range(0, len(xml), step))) if compressed else xml.encode()
    )
    monkeypatch.setattr(mediawiki, "_MIN_SPAN_SIZE", step)
    monkeypatch.setattr(mediawiki, "_BLOCK", 7)
    spans = mediawiki.split_spans(str(path))
    assert len(spans) > 1
    found = [page for span in spans for page in mediawiki.read_pages(str(path), *span)]
    assert [(page.title, len(page.text)) for page in found] == [(str(n), 40 * n) for n in range(4)]


@pytest.mark.parametrize(
    "pack", [bytes, gzip.compress, bz2.compress, lambda xml: b"\xef\xbb\xbf" + xml.replace(b"\n", b"\r\n")]
)
def test_a_dump_reads_the_same_in_any_format(tmp_path, pack):
    assert rows(from_file(tmp_path, pack((HEAD + page("A", "a\nb") + END).encode()))) == [("A", "a\nb")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (multistream(HEAD, page("A", "a")), "does not end with"),
        (multistream(HEAD, page("A", "a")[:-9], END), "does not end with"),
        (multistream(HEAD), "does not end with"),
        (multistream(HEAD, page("A", "a"), END)[:-5], "truncated or corrupt"),
        (multistream(HEAD, page("A & B", "a"), END), "A & B.*malformed"),
        (multistream("615:10:An index\n"), "not a MediaWiki dump"),
        (b"", "not a MediaWiki dump"),
    ],
    ids=range(7),
)
def test_a_damaged_dump_is_rejected(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(mediawiki, "_MIN_SPAN_SIZE", 1)
    with pytest.raises(registry.DataError, match=message):
        from_file(tmp_path, content)


PARTS = {
    f"dewiki-20250601-pages-articles-multistream{n}.xml-p{n}p{n}.bz2": multistream(HEAD, page(n, "text"), END)
    for n in (10, 2)
}
INDEX = {"dewiki-20250601-pages-articles-multistream-index2.txt-p2p2.bz2": multistream("1:2:2")}
WHOLE = {"dewiki-20250601-pages-articles-multistream.xml.bz2": multistream(HEAD, page("whole", "text"), END)}


def test_a_folder_gives_its_parts_in_order_and_never_two_editions(tmp_path):
    problem = registry.get("wikipedia", path=tmp_path / "downloads", clean=False)
    assert [title for title, _ in rows(built(problem, tmp_path, PARTS | INDEX))] == ["2", "10"]
    with pytest.raises(registry.UsageError, match="hold the same articles"):
        built(problem, tmp_path, WHOLE)


def dated(server, folder, files, status="done"):
    """Build from a mirror whose status lists `files`."""
    listed = {
        name: {"url": f"/dewiki/20250601/{name}", "size": len(data), "sha1": hashlib.sha1(data).hexdigest()}
        for name, data in files.items()
    }
    jobs = {"jobs": {"articlesmultistreamdump": {"status": status, "files": listed}}}
    server.on("/dewiki-20250601-dumpstatus.json", json.dumps(jobs).encode())
    for name, data in files.items():
        server.on(f"/{name}", data)
    problem = registry.get("wikipedia", language="de", date="20250601", clean=False)
    return built(problem, folder, offline=False, trust_local=False, mirror=server.url)


@pytest.mark.parametrize(("files", "titles"), [(PARTS | INDEX | WHOLE, ["2", "10"]), (INDEX | WHOLE, ["whole"])])
def test_a_date_takes_its_files_and_hashes_from_the_runs_status(tmp_path, files, titles):
    with serve() as server:
        assert [title for title, _ in rows(dated(server, tmp_path, files))] == titles
        assert len(server.requests) == 1 + len(titles)
        (changed, *_) = (tmp_path / "downloads").glob("*.bz2")
        changed.write_bytes(changed.read_bytes()[::-1])
        shutil.rmtree(tmp_path / "data")
        with pytest.raises(registry.DownloadError, match="not the pinned file"):
            dated(server, tmp_path, files)


def test_an_unfinished_run_is_rejected(tmp_path):
    with serve() as server, pytest.raises(registry.DataError, match="no finished dump"):
        dated(server, tmp_path, PARTS, status="in-progress")


@pytest.mark.parametrize("options", [{"language": "../x"}, {"language": "English"}, {"date": "2025-06-01"}])
def test_invalid_options_are_named(options):
    with pytest.raises(registry.UsageError, match=f"The {next(iter(options))} must be"):
        registry.get("wikipedia", **options).generate_data(offline=True)


@pytest.mark.full
def test_markup_is_removed(tmp_path):
    markup = (
        "{{Infobox|a={{b}}}}__NOTOC__\n'''A''' is a [[letter (x)|letter]] of [[:Latin]]s."
        "<ref name=a>B ''c</ref><!-- ? -->\n"
        "[[File:A.jpg|thumb|A [[b]]]][[Bild:B.PNG|mini]]\n\n\n== Use ==\n{|\n| cell\n|}\n"
        "* <math>f''</math>&nbsp;&lt;&#xD800;<br>[http://a.org site] [[Star Wars: IV]][[kategorie:X]]"
    )
    data = from_file(tmp_path, multistream(HEAD, page("A", markup), page("B", "{{stub}}"), END), clean=True)
    assert rows(data) == [("A", "A is a letter of Latins.\n\nUse\n\nf'' <\ufffd\nsite Star Wars: IV")]
    assert skipped(data) == {"no text": 1}


def test_the_real_excerpt_reads_the_same_as_one_stream_and_as_many(shared, tmp_path):
    one, many = sorted((shared / "data" / "wikipedia").glob("*.xml*"), reverse=True)
    assert [len(mediawiki.split_spans(str(path))) > 1 for path in (one, many)] == [False, True]
    data = checked("wikipedia", tmp_path, {many.name: many})
    assert rows(data) == rows(built(registry.get("wikipedia", path=one), tmp_path))
    assert (data.splits, skipped(data)) == ({"train": 106}, {"not an article": 1, "redirect": 99})
    assert rows(data)[0][1].startswith("Anarchism is a political philosophy that advocates self-governed societies")
    assert not [title for title, text in rows(data) if any(mark in text for mark in ("<ref", "{|", "thumb|", "'''"))]


def test_t2ts_pieces_end_at_lines_unless_one_is_too_long(tmp_path):
    path = tmp_path / "xml"
    path.write_bytes(b"a\nb\ncc\nlonger\nd\ne")
    pieces = [path.read_bytes()[start:end] for start, end in cut_at_lines(path, 4)]
    assert pieces == [b"a\nb\n", b"cc\n", b"long", b"er\n", b"d\ne"]


class SmallPieces(LanguagemodelWikiXmlV8kL1k):
    splits = {"train": 2, "dev": 1}
    piece_size, sequence_length, dev_fraction, max_dev_chars = 8, 5, 4, 10


def test_t2ts_rows_run_across_the_pieces_of_a_shard(tmp_path):
    dump = "".join(f"line {n}\n" for n in range(6))
    data = check_problem(SmallPieces(), tmp_path, {"enwiki-20171201-pages-articles.xml.bz2": dump}, shuffle=False)
    shards = [
        [registry.parse_example(r)["targets"] for r in registry.read_records(f)]
        for s in data.splits
        for f in data.files(s)
    ]
    assert {len(row) for shard in shards for row in shard} == {5}
    texts = [data.vocab("targets").decode([id_ for row in shard for id_ in row], True) for shard in shards]
    assert texts == ["line 1\nline 3\n", "line 2\nline 5\n", "line 0\nlin"]


@pytest.mark.full
def test_a_page_that_the_parser_fails_on_is_skipped_and_counted(tmp_path, monkeypatch):
    import mwparserfromhell

    def parse(markup, real=mwparserfromhell.parse, **options):
        if markup == "bad":
            raise mwparserfromhell.parser.ParserError("C tokenizer exited with BAD_ROUTE")
        return real(markup, **options)

    monkeypatch.setattr(mwparserfromhell, "parse", parse)
    data = from_file(tmp_path, multistream(HEAD, page("A", "bad") + page("B", "[[good]]"), END), clean=True)
    assert rows(data) == [("B", "good")] and skipped(data) == {"markup that cannot be parsed": 1}
