"""LEB128 numbers, for tests that build a trace or a reply byte by byte."""


def varint(*numbers):
    out = bytearray()
    for number in numbers:
        while number > 127:
            out.append(number & 127 | 128)
            number >>= 7
        out.append(number)
    return bytes(out)


def counted(data):
    return varint(len(data)) + data
