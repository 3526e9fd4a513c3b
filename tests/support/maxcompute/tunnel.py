"""Rows in the tunnel's wire format: protobuf fields, with a checksum on each record and one on the stream."""

import struct
from datetime import UTC, date, datetime, timedelta

from odps.crc import Crc32c

from tests.support.maxcompute.results import decimal_text

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5
END_RECORD, META_COUNT, META_CHECKSUM = 33553408, 33554430, 33554431
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def encode(result, start, count):
    fields = []
    for number, column_type in enumerate(result.types, 1):
        wire_type, write = _writer(column_type.kind, result.zone)
        fields.append((_tag(number, wire_type), struct.pack("<i", number), write))
    rows = result.rows[start : start + count]
    stream, checksums, end_record = bytearray(), bytearray(), _tag(END_RECORD, VARINT)
    for row in rows:
        summed = bytearray()
        for (tag, number, write), cell in zip(fields, row, strict=True):
            if cell is not None:
                sent, checked = write(cell)
                stream += tag + sent
                summed += number + checked
        checksum = _checksum(summed)
        stream += end_record + _varint(checksum)
        checksums += struct.pack("<I", checksum)
    stream += _tag(META_COUNT, VARINT) + _long(len(rows))[0]
    stream += _tag(META_CHECKSUM, VARINT) + _varint(_checksum(checksums))
    return bytes(stream)


def _writer(kind, zone):
    """A type's wire type, and a function from a value to the bytes sent and the bytes checksummed."""

    def since_epoch(value):
        return value.replace(tzinfo=UTC if kind == "TIMESTAMP_NTZ" else zone) - EPOCH

    def timestamp(value):
        sent, checked = _long(since_epoch(value) // timedelta(seconds=1))
        nanoseconds = value.microsecond * 1000
        return sent + _long(nanoseconds)[0], checked + struct.pack("<i", nanoseconds)

    return {
        "BIGINT": (VARINT, _long),
        "BOOLEAN": (VARINT, lambda value: (bytes([value]),) * 2),
        "DOUBLE": (FIXED64, lambda value: (struct.pack("<d", value),) * 2),
        "FLOAT": (FIXED32, lambda value: (struct.pack("<f", value),) * 2),
        "STRING": (DELIMITED, lambda value: _delimited(value.encode())),
        "BINARY": (DELIMITED, _delimited),
        "DECIMAL": (DELIMITED, lambda value: _delimited(decimal_text(value).encode())),
        "DATE": (VARINT, lambda value: _long((value - date(1970, 1, 1)).days)),
        "DATETIME": (VARINT, lambda value: _long(since_epoch(value) // timedelta(milliseconds=1))),
        "TIMESTAMP": (DELIMITED, timestamp),
        "TIMESTAMP_NTZ": (DELIMITED, timestamp),
    }[kind]


def _varint(number):
    encoded = bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    encoded.append(number)
    return encoded


def _tag(number, wire_type):
    return _varint(number << 3 | wire_type)


def _long(number):
    return _varint((number << 1) ^ (number >> 63)), struct.pack("<q", number)


def _delimited(data):
    return _varint(len(data)) + data, data


def _checksum(data):
    crc = Crc32c()
    crc.update(data)
    return crc.getvalue() & 0xFFFFFFFF
