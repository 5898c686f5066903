"""XML files with an element for each row, as NYC Open Data and pandas export them.

A row's values are its child elements or, if it has none, its attributes. A file with a document
type is refused before it is parsed, since only a document type can define entities.
"""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser
from xml.parsers import expat

import pyarrow as pa

from taxi_assets.errors import Cause, Refusal, first_line
from taxi_assets.readers import limits
from taxi_assets.readers.header import Schema
from taxi_assets.readers.raw_rows import RawRows
from taxi_assets.readers.rows_writer import Rows, write_raw_rows
from taxi_assets.readers.source_file import FETCH_AGAIN, Reading, SourceFile, no_rows
from taxi_assets.readers.text_stream import TextStream

# Small, so that a block's elements are still in the processor's cache when their rows are taken.
_BLOCK_BYTES = 64 << 10
_BYTES_IN_A_STRETCH = 32 << 20
_DEEPEST_ROW = 10
_ENDS_EARLY = {
    expat.errors.codes[message]
    for message in (expat.errors.XML_ERROR_NO_ELEMENTS, expat.errors.XML_ERROR_UNCLOSED_TOKEN)
}
_Row = dict[str, str | None]


class XmlFile(SourceFile):
    """Socrata leaves out a row's empty values, so the columns are those of all rows."""

    def __init__(self, path: Path) -> None:
        self._text = TextStream(path)
        self.suffix = ".xml" + self._text.packed_suffix
        # UTF-16 comes to the parser as UTF-8, whatever the file declares.
        self._encoding = None if self._text.encoding == "utf-8" else "utf-8"
        self._is_cut_short = False
        self._outside_rows: set[str] = set()  # the names of the values that no row holds
        self._refuse_a_document_type()
        self._stretches: list[Path] = []
        tags: dict[str, None] = {}
        for table in self._tables():
            tags |= dict.fromkeys(table.column_names)
            limits.enforce(len(tags), limits.COLUMNS, "columns")
            self._stretches.append(path.with_name(f"stretch{len(self._stretches)}.arrow"))
            options = pa.ipc.IpcWriteOptions(compression="lz4")
            with pa.ipc.new_file(self._stretches[-1], table.schema, options=options) as writer:
                writer.write_table(table)
        if not tags:
            raise self._cut_short() if self._is_cut_short else no_rows()
        self._tags = list(tags)
        if 2 * len(self._outside_rows & tags.keys()) > len(tags):
            self.passed_over = Refusal(
                Cause.SCHEMA,
                "Some of its trips are nested less deeply than the others.",
                "Export it with one element for each trip, all at one depth.",
            )
        without_namespaces = tuple(tag.rpartition("}")[2] for tag in tags)
        self.schema = Schema(without_namespaces, ("xml",) * len(tags))

    def read(self, reading: Reading) -> RawRows:
        if self._is_cut_short and not reading.accept_cut_short:
            raise self._cut_short()
        tags = {name: self._tags[at] for name, at in reading.header.positions.items()}

        def stretches() -> Iterator[Rows]:
            for path in self._stretches:
                with pa.ipc.open_file(pa.OSFile(str(path))) as reader:
                    table = reader.read_all()
                absent, present = pa.nulls(len(table), pa.string()), set(table.column_names)
                columns = {
                    name: table[tag].cast(pa.string()) if tag in present else absent
                    for name, tag in tags.items()
                }
                yield Rows.one_per_line(pa.table(columns))

        return write_raw_rows(stretches(), reading, lines_above=0)

    def _refuse_a_document_type(self) -> None:
        def refuse(name: str, *_: object) -> None:
            raise Refusal(
                Cause.TYPE,
                "It is a web page."
                if name.lower() == "html"
                else "It has a DOCTYPE, whose entities could stand for any file or text.",
                "Export it again as plain XML, or as CSV.",
            )

        started: list[str] = []
        parser = expat.ParserCreate(self._encoding)
        parser.StartDoctypeDeclHandler = refuse
        parser.StartElementHandler = lambda name, _: started.append(name)
        try:
            parser.Parse(self._text.head)
        except (expat.ExpatError, ValueError, LookupError) as error:
            raise _not_xml(error) from None
        if not started:  # so a document type could still follow
            raise _not_xml("no element begins near its start")

    def _tables(self) -> Iterator[pa.Table]:
        """The rows in stretches, each with the columns that its own rows have."""
        builder = TreeBuilder()
        document = builder.start("document", {})  # which gives access to the tree as it grows
        parser = XMLParser(target=builder, encoding=self._encoding)
        chunks: list[pa.Table] = []
        depth = row_count = bytes_without_a_row = bytes_in_chunks = 0

        def take(*, to_the_end: bool) -> int:
            taken = _take_rows(document, depth, to_the_end, self._outside_rows)
            rows = [_values(row) for row in taken]
            if rows := [row for row in rows if row]:
                chunks.append(pa.Table.from_struct_array(pa.array(rows)))
                limits.enforce(chunks[-1].num_columns, limits.COLUMNS, "columns")
            return len(rows)

        try:
            for block in self._text.blocks(_BLOCK_BYTES):
                parser.feed(block)
                depth = depth or _depth_of_rows(document)
                taken = take(to_the_end=False) if depth else 0
                bytes_without_a_row = 0 if taken else bytes_without_a_row + len(block)
                limits.enforce(bytes_without_a_row, 4 * limits.LINE_BYTES, "bytes in a row")
                row_count, bytes_in_chunks = row_count + taken, bytes_in_chunks + len(block)
                limits.enforce(row_count, limits.ROWS, "rows")
                if chunks and bytes_in_chunks >= _BYTES_IN_A_STRETCH:
                    yield _joined(chunks)
                    chunks, bytes_in_chunks = [], 0
            parser.close()
        except ParseError as error:
            if error.code not in _ENDS_EARLY:
                raise _not_xml(error) from None
            self._is_cut_short = True  # its last row may be incomplete, and is left out
        else:
            take(to_the_end=True)
        if chunks:
            yield _joined(chunks)

    @staticmethod
    def _cut_short() -> Refusal:
        return Refusal(
            Cause.CUT_SHORT,
            "It was only partly received: it ends before its elements are closed.",
            "Export it again, or run `taxi quarantine release {batch}` to load the rows that it "
            "has, less the last.",
        )


def _depth_of_rows(document: Element) -> int:
    """The depth of the elements that hold most of the values so far, or 0 if there are none."""
    level, values_by_depth = list(document), {}
    for depth in range(1, _DEEPEST_ROW + 1):
        counts = (sum(not len(child) for child in one) or len(one.attrib) for one in level)
        # Containers of rows that are all attributes have many children without children too.
        tags = (len({child.tag for child in one}) or len(one.attrib) for one in level)
        values_by_depth[depth] = sum(n for n, kinds in zip(counts, tags, strict=True) if kinds > 1)
        level = [child for one in level for child in one]
    best = max(values_by_depth, key=lambda depth: values_by_depth[depth])
    return best if values_by_depth[best] else 0


def _take_rows(
    parent: Element, depth: int, to_the_end: bool, outside: set[str]
) -> Iterator[Element]:
    """Detach and return the complete rows. A last child may still be open, so it stays."""
    closed = len(parent) if to_the_end else max(0, len(parent) - 1)
    outside.update(parent.attrib)
    outside.update(child.tag for child in parent[:closed] if not len(child) and child.text)
    if depth == 1:
        yield from parent[:closed]
    elif depth:
        for at, child in enumerate(parent):
            yield from _take_rows(child, depth - 1, at < closed, outside)
    del parent[:closed]


def _values(row: Element) -> _Row:
    values: _Row = {child.tag: child.text for child in row}
    if len(values) < len(row):
        raise Refusal(
            Cause.AMBIGUOUS,
            f"One of its <{row.tag[:60]}> elements has two values of one name.",
            "Export it with one element for each trip, and one in that for each column.",
        )
    return values or dict(row.attrib)


def _joined(chunks: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(chunks, promote_options="default").combine_chunks()


def _not_xml(error: object) -> Refusal:
    return Refusal(Cause.CORRUPT, f"It is not valid XML: {first_line(error)}.", FETCH_AGAIN)
