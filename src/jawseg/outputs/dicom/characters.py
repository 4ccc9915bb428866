"""Text in a DICOM object: the scan's stays byte for byte, and a user's is encoded so that it reads right beside it.

Many scanners declare no character set, or the wrong one. An archive matches a new object to its patient by the same
bytes under the same declaration, so nothing that comes from the scan is ever decoded.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from pydicom.charset import python_encoding

from jawseg.outputs.dicom.encoding import Elements

_UTF_8 = b"ISO_IR 192"
#: It switches between the character sets of ISO 2022, in which Japanese takes only the bytes of ASCII.
_ESCAPE = b"\x1b"
#: Without a declaration, or with these, DICOM allows only ASCII. Python's codec for the second has more than it.
_ASCII_ONLY = (b"", b"ISO_IR 6", b"ISO_IR 13")
_LONGEST_TEXT_BYTES = 64


@dataclass(frozen=True)
class CharacterSet:
    #: The object's Specific Character Set; empty for none.
    declared: bytes

    @classmethod
    def choose(cls, declared: bytes, copied: Iterable[bytes], names: Iterable[str]) -> Self:
        """The scan's own; or UTF-8, if `names` need it and it changes the meaning of no byte that is `copied`."""
        own, text = cls(declared), b"".join(copied)
        if text.isascii() and _ESCAPE not in text and any(own._encoded(name) is None for name in names):
            return cls(_UTF_8)
        return own

    @property
    def declaration(self) -> Elements:
        return {"SpecificCharacterSet": self.declared} if self.declared else {}

    def in_item(self, keyword: str, name: str) -> Elements:
        """A name for an item of a sequence. If this character set cannot hold it, the item declares its own."""
        if encoded := self._encoded(name):
            return {keyword: encoded}
        return {"SpecificCharacterSet": _UTF_8, keyword: _long_string(name).encode()}

    def at_top(self, name: str) -> bytes:
        """A name for the object itself, with question marks if need be."""
        return self._encoded(name) or _long_string(name).encode("ascii", "replace")

    def _encoded(self, name: str) -> bytes | None:
        is_plain = self.declared in _ASCII_ONLY or b"2022" in self.declared
        codec = "ascii" if is_plain else python_encoding.get(self.declared.decode("latin-1"), "ascii")
        try:
            encoded = _long_string(name).encode(codec)
        except UnicodeEncodeError:
            return None
        # In GBK a character's second byte may be a backslash, at which many readers would split the value.
        return None if b"\\" in encoded else encoded


def _long_string(name: str) -> str:
    """A user's text as one DICOM Long String, where a backslash would start a second value."""
    printable = "".join(filter(str.isprintable, " ".join(name.split()))).replace("\\", "/")
    return printable.encode()[:_LONGEST_TEXT_BYTES].decode(errors="ignore") or "unnamed"
