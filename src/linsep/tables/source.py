"""The bytes of a file or of standard input, and their text."""

import gzip
import io
import math
import os
import sys
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import charset_normalizer

# A compressed file may unpack to this many bytes, or to this many times its size if that is more.
# Real tables pack by 5 to 50 times; only a run of the same bytes nears gzip's ceiling of 1,030.
ALWAYS_UNPACKED = 256 << 20
MOST_PACKING = 200
# The size is checked each time that this much more is unpacked.
UNPACKED_AT_ONCE = 1 << 24
GZIP_START = b"\x1f\x8b"

# In order of preference. Cells fit dozens of code pages equally well, so others must be named.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


@dataclass(frozen=True)
class Source:
    name: str
    data: bytes = field(repr=False)


def read_source(path: str | os.PathLike[str]) -> Source:
    """All of a file, unpacked if it is gzip. "-" is standard input."""
    if path == "-":
        name, data = "standard input", sys.stdin.buffer.read()
    else:
        name, data = os.fspath(path), Path(path).expanduser().read_bytes()
    return Source(name, _gunzip(name, data) if data.startswith(GZIP_START) else data)


def check_unpacked_size(name: str, packed: int, unpacked: int) -> None:
    limit = max(ALWAYS_UNPACKED, MOST_PACKING * packed)
    if unpacked > limit:
        raise ValueError(
            f"{name} unpacks to over {limit >> 20:,} MiB, the limit for a file of its size. "
            "If it is a real table, unpack it or save it as CSV first."
        )


def as_utf8(source: Source, encoding: str | None = None) -> tuple[bytes, str]:
    """The text in UTF-8 with LF line ends, and the encoding that it had."""
    data = source.data
    if encoding is not None or not data.isascii():
        text, encoding = _decode(source, encoding)
        data = text.removeprefix("\ufeff").encode()
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\0" in data:
        line = data.count(b"\n", 0, data.index(b"\0")) + 1
        raise ValueError(
            f"{source.name}, line {line}: a NUL byte, so this is not plain text. "
            "If it is UTF-16, pass --encoding utf-16-le."
        )
    return data, encoding or "utf_8"


def _decode(source: Source, encoding: str | None) -> tuple[str, str]:
    if encoding is None:
        # Cells are not prose, so no amount of "mess" rules an encoding out.
        fits = charset_normalizer.from_bytes(
            source.data, cp_isolation=ENCODINGS, threshold=math.inf
        )
        match = min(fits, key=lambda fit: ENCODINGS.index(fit.encoding), default=None)
        if match is None:
            raise ValueError(
                f"{source.name} is not text in UTF-8, UTF-16 or Windows-1252. "
                "Name its encoding with --encoding."
            )
        return str(match), match.encoding
    try:
        return source.data.decode(encoding), encoding
    except LookupError:
        raise ValueError(f"--encoding {encoding!r} is unknown. Try utf-8 or cp1252.") from None
    except UnicodeDecodeError as error:
        line = source.data.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"{source.name}, line {line}: not valid {encoding}. Try another --encoding."
        ) from None


def _gunzip(name: str, data: bytes) -> bytes:
    unpacked = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(data)) as file:
            while block := file.read(UNPACKED_AT_ONCE):
                unpacked.write(block)
                check_unpacked_size(name, len(data), unpacked.tell())
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"{name} is a damaged gzip file: {error}.") from None
    return unpacked.getvalue()
