"""Whoever searches docs/messages.md for the words of a message must find them.

Messages are put together from parts, so every phrase in a string of the product's source counts as
one, unless it is exempt below.
"""

import re

from command import snapshot

from support.build import SOURCE

SOURCES = [
    "runtime/**/*",
    "wrappers/**/*",
    "tools/**/*",
    "archive/*",
    "pool/**/*",
    "pass/Plugin.cpp",
]
# Their strings are results, which docs/command.md explains, or instructions.
SILENT_FILES = [
    "tools/snapshot/inspect.cpp",
    "tools/snapshot/counters.cpp",
    "tools/snapshot/forecast.cpp",
    "runtime/user/choice.cpp",
    "runtime/arch/aarch64_mark.cpp",
    "runtime/arch/x86_64_mark.cpp",
]

STRING = r'"(?:[^"\\\n]|\\.)*"'
TOKEN = re.compile(
    "|".join(
        [
            r"//[^\n]*",
            r"/\*.*?\*/",
            r'"#define [^"]*"',
            r"static_assert\(.*?\);",
            r"\basm\b.*?\);",
            r'R"\(.*?\)"',
            r"'(?:[^'\\]|\\.)'",
            rf"(?P<strings>{STRING}(?:\s*{STRING})*)",
        ]
    ),
    re.DOTALL,
)
# A printf conversion, or an escape such as \n.
BREAK = re.compile(r"%[-#0-9.*]*[hlzj]*[a-zA-Z]|\\.")


def phrases_in(code):
    for token in TOKEN.finditer(code):
        text = "".join(part[1:-1] for part in re.findall(STRING, token["strings"] or ""))
        for phrase in BREAK.split(text):
            if re.search(r"[a-z]{2} \w|\w [a-z]{2}", phrase):
                yield plain(phrase).removeprefix("snapshot:").strip(" :;,()")


def plain(text):
    return " ".join(text.replace("`", "").split())


def missing_from(manual):
    verbs = [], *([verb] for verb in re.findall(r"^  (\w+) ", snapshot("--help").stdout, re.M))
    helps = "".join(snapshot(*verb, "--help").stdout for verb in verbs)
    known = plain(manual + helps)
    return {
        phrase: path.name
        for pattern in SOURCES
        for path in SOURCE.glob(pattern)
        if path.suffix in {".c", ".cpp", ".h", ".hpp", ".def"}
        and str(path.relative_to(SOURCE)) not in SILENT_FILES
        for phrase in phrases_in(path.read_text())
        if phrase not in known
    }


def test_every_message_is_in_the_manual():
    missing = missing_from((SOURCE / "docs/messages.md").read_text())
    assert not missing, "\n".join(f"{file}: {phrase}" for phrase, file in missing.items())


def test_a_message_that_is_left_out_is_noticed():
    manual = (SOURCE / "docs/messages.md").read_text()
    for phrase in "was cut short", "there is no such file", "is not a working clang":
        assert any(phrase in each for each in missing_from(manual.replace(phrase, "")))


def test_phrases_are_found_across_lines_and_not_in_comments():
    code = r"""
        if (c == '"') say("%s: it is "  // "not this"
                          "too late; try %u times\n" "or give up", name);
    """
    assert list(phrases_in(code)) == ["it is", "too late; try", "or give up"]
