"""The viewer's JavaScript modules as one script, since a page that stands alone cannot import."""

import re
from importlib import resources

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w.]+)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


def asset(name: str) -> str:
    return (resources.files(__package__) / "page" / name).read_text(encoding="utf-8")


def bundle(entry: str) -> str:
    """`entry` after all that it imports. They then share one scope, so their top-level names must differ."""
    modules: dict[str, str] = {}

    def add(name: str) -> None:
        source = asset(name)
        for imported in _IMPORT.findall(source):
            if imported not in modules:
                add(imported)
        modules[name] = _EXPORT.sub("", _IMPORT.sub("", source))

    add(entry)
    return "\n".join(modules.values())
