"""Seeded damage to bytes, text headers, JSON and zips. Each takes a `random.Random`."""

import io
import json
import re
import zipfile

NUMBERS = ["0", "-0", "1", "-1", "2", "3", "0.5", "1e-3", "1e-9", "1e-320", "255", "256", "9000", "65535", "65536"]
NUMBERS += [
    "99999",
    "2147483647",
    "4294967296",
    "1e9",
    "1e19",
    "1e39",
    "1e200",
    "-1e308",
    "nan",
    "inf",
    "1,5",
    "9" * 30,
]
WORDS = ["", " ", "none", "(", "()", '"', "\\", "\0", "é", "e\u0301", "\udcff", "²", "..", "/", ".", "~/", "a" * 5000]
_PATTERNS = [b"\0", b"\xff", b"\x7f", b"\x80", b"\0\0\0\0", b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\x7f\xc0\0\0"]
_TOKEN = re.compile(r"[-\w.]+")


def times(rng, most=4):
    """Mostly one change, since a file with many is refused for its first."""
    return range(min(1 + int(rng.expovariate(0.9)), most))


def damaged(rng, data, within=None):
    """Bytes flipped, overwritten, cut, repeated or zero-filled, among the first `within`."""
    data = bytearray(data)
    for _ in times(rng):
        at, length = rng.randrange(min(within or len(data), len(data)) + 1), rng.choice([1, 2, 4, 8, 100])
        match rng.randrange(10):
            case 0:
                del data[at:]
            case 1:
                del data[at : at + length]
            case 2:
                data[at:at] = data[at : at + length] * rng.choice([1, 2, 1000])
            case 3:
                data[at:] = bytes(len(data) - at + rng.choice([0, 100_000]))
            case 4 | 5 | 6:
                pattern = rng.choice(_PATTERNS)
                data[at : at + len(pattern)] = pattern
            case _:
                data[at : at + 1] = rng.randbytes(1)
    return bytes(data)


def edited(rng, lines, more_lines, words=()):
    """Lines added, dropped or recased, and their words and numbers changed."""
    lines = list(lines)
    for _ in times(rng):
        at = rng.randrange(len(lines))
        tokens = list(_TOKEN.finditer(lines[at]))
        match rng.randrange(8):
            case 0 if len(lines) > 1:
                del lines[at]
            case 1 | 2:
                lines.insert(at, rng.choice([*more_lines, *lines]))
            case 3:
                lines[at] = rng.choice([str.upper, str.lower, str.title])(lines[at])
            case _ if tokens:
                start, end = rng.choice(tokens[1:] or tokens).span()
                choices = rng.choice([NUMBERS, NUMBERS, WORDS, words or WORDS])
                lines[at] = lines[at][:start] + rng.choice(choices) + lines[at][end:]
    return lines


def encoded(rng, lines):
    ending = rng.choice(["\n"] * 5 + ["\r\n"] * 2 + ["\r"])
    return "".join(line + ending for line in lines).encode(errors="surrogateescape")


def change_json(rng, content):
    """Drops, repeats or replaces one value at any depth, in place."""
    places = list(_places(content))
    if not places:
        return
    holder, key = rng.choice(places)
    match rng.randrange(6):
        case 0:
            del holder[key]
        case 1 if isinstance(holder, list):
            holder.append(holder[key])
        case 1:
            holder[rng.choice(WORDS + NUMBERS)] = holder.pop(key)
        case 2:
            holder[key] = rng.choice([None, True, [], {}, [[]], [None], {"a": {}}, *WORDS, *NUMBERS])
        case 3:
            other_holder, other_key = rng.choice(places)
            holder[key] = json.loads(json.dumps(other_holder[other_key]))
        case _:
            holder[key] = rng.choice([0, 1, -1, 2, 3, 7, 255, 0.5, 1e-9, 1000, 10**6, 10**30, 1e308, float("nan")])


def _places(content):
    for key in content if isinstance(content, dict) else range(len(content)) if isinstance(content, list) else ():
        yield content, key
        yield from _places(content[key])


def zipped(members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return data.getvalue()


def placed(rng, folder, files):
    """Writes the files, or now and then a zip of them that may be damaged. Gives the path of the first, or the zip."""
    if rng.random() < 0.85:
        for name, content in files.items():
            (folder / name).write_bytes(content)
        return folder / next(iter(files))
    data = zipped(files, rng.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]))
    if rng.random() < 0.5:  # The directory is at the end.
        data = damaged(rng, data[::-1], rng.choice([None, 200]))[::-1]
    (folder / "a.zip").write_bytes(data)
    return folder / "a.zip"
