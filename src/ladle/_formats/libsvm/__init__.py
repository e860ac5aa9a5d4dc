"""LibSVM (SVMlight) text: `label qid:n index:value ... # comment`."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ladle._data.dataset import concatenate
from ladle._data.source import Source
from ladle._formats import files
from ladle._formats.format import Format, Match, passes_on
from ladle._formats.libsvm.reader import Reader

_SUFFIXES = {".libsvm", ".svm", ".svmlight"}
_NUMBER = rb"[-+]?[\d.][-+\d.eE]*+"
_ROW = re.compile(
    rb"\s*+(?:%s(?:[,:]%s)*+\s++)?(?:qid:|\d++:%s(?:\s++\d++:|\s*+$))" % (_NUMBER, _NUMBER, _NUMBER)
)


def _match(path: Path) -> Match:
    if path.is_file() and files.suffix(path) in _SUFFIXES:
        return Match.CERTAIN
    lines = files.head(path).removeprefix(codecs.BOM_UTF8).splitlines()
    # A lone number may be a row without features, so it speaks neither way.
    rows = [row for line in lines if re.search(rb"\S\s+\S|:", row := line.partition(b"#")[0])][:50]
    fitting = sum(bool(_ROW.match(row)) for row in rows)
    if not fitting or 2 * fitting < len(rows):
        return Match.NO
    return Match.POSSIBLE if files.suffix(path) in (".csv", ".tsv") else Match.CERTAIN


@passes_on(Reader)
def read(paths: list[Path], **options: Any) -> Source:
    parts = Reader(paths, **options).read()
    whole = concatenate(parts)
    whole.notes = parts[0].notes
    return whole


def stream(paths: list[Path], **options: Any) -> Iterator[Source]:
    return Reader(paths, **options).stream()


FORMAT = Format("libsvm", _match, read, together=True, stream=stream)
