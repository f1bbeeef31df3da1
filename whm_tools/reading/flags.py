"""Messages as the user of `whm analyze` needs them: with flags in place of Python's keywords."""

import re

from whm_tools.reading.options import HELP

_FLAGS = {name: f"--{name.replace('_', '-')}" for name in (*HELP, "as_of", "lookback")}
_FLAGS["X_df"] = "--future"
_KEYWORD = rf"(?:{'|'.join(_FLAGS)})"
_COINED = rf"(?:{'|'.join(name for name in _FLAGS if '_' in name)}|dayfirst|lookback)"
# A plain word such as "sheet" is an option only where the sentence tells the user to set it.
_ADVICE = r"(?:[Ss]et|Check|Correct|See|named in|wrongly,)"
_MENTION = re.compile(
    r"""(?P<quoted>(?<!\w)(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"))"""
    rf"|(?<![^\s(])(?:{_KEYWORD}(?:=\[[^\]]*\]|=| must| is set)"
    rf"|(?:{_ADVICE} {_KEYWORD}|{_COINED})(?:(?:,| or| and) {_KEYWORD})*(?=[.,;)]?(?:\s|$)))"
)


def with_flags(message: str) -> str:
    """Quoted text is the user's own, and stays as it is."""

    def reworded(mention: re.Match[str]) -> str:
        if mention["quoted"]:
            return mention[0]
        words, equals, values = mention[0].partition("=")
        flags = re.sub(rf"\b{_KEYWORD}\b", lambda name: _FLAGS[name[0]], words)
        return f"{flags} {values.strip('[]').replace(',', '')}" if equals else flags

    flagged = _MENTION.sub(reworded, message)
    return flagged.replace("--dayfirst to true or false", "--dayfirst or --no-dayfirst")
