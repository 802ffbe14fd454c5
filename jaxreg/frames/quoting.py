"""Backquoted column names, disguised as identifiers so that parsers leave them whole."""

import keyword
import re

_STRING = r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
_NAME_OR_STRING = re.compile(rf"{_STRING}|Q\(\s*{_STRING}\s*\)|`([^`]*)`|([^\W\d]\w*)")
_DISGUISED = re.compile(r"\b_quoted_((?:[0-9a-f]{2})*)\b")


def identifier(name: str) -> str:
    is_plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return name if is_plain else f"_quoted_{name.encode(errors='replace').hex()}"


def disguise(text: str) -> str:
    """Replace each `name` or Q("name"), outside strings, with its identifier."""

    def replace(match: re.Match[str]) -> str:
        _, string, quoted, word = match.groups()
        if string is not None:
            return identifier(re.sub(r"""\\([\\'"])""", r"\1", string[1:-1]))
        if quoted is not None:
            return identifier(quoted)
        # Python would normalise the letters of a word, such as µ, and so change the name.
        return identifier(word) if word and not word.isascii() else match[0]

    return _NAME_OR_STRING.sub(replace, text)


def reveal(text: str, quote: str = "") -> str:
    def revealed(match: re.Match[str]) -> str:
        return quote + bytes.fromhex(match[1]).decode(errors="replace") + quote

    return _DISGUISED.sub(revealed, text)
