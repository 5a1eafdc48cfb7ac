"""The words of a text in any script, and the form in which two words are compared.

Chinese, Japanese, Thai and their neighbours put no spaces between words, and Korean joins
particles to them. A run of such text is matched by its characters, which needs no dictionary.
"""

import unicodedata
from collections.abc import Iterator

import regex

Span = tuple[int, int]

_TATWEEL = "\N{ARABIC TATWEEL}"
# What belongs to the character before it: vowel signs, accents, joiners and soft hyphens.
_MARK = rf"[\p{{WB=Extend}}\p{{WB=Format}}\p{{WB=ZWJ}}{_TATWEEL}]"
_UNSPACED = (
    r"[\p{Han}\p{Ideographic}\p{Hiragana}\p{WB=Katakana}\p{Hangul}\p{Bopomofo}\p{Yi}"
    r"\p{Line_Break=Complex_Context}[[\p{Javanese}\p{Balinese}]&&\p{L}]]"
)
_ALPHANUMERIC = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}--{_MARK}]"
_LETTERS = rf"{_ALPHANUMERIC}[{_ALPHANUMERIC}{_MARK}]*"
_RUN = rf"(?P<unspaced>{_UNSPACED}[{_UNSPACED}{_MARK}]*)"
_BETWEEN_LETTERS = r"[\p{WB=MidLetter}\p{WB=MidNumLet}']"
_BETWEEN_DIGITS = r"[\p{WB=MidNum}\p{WB=MidNumLet}']"

WORD = regex.compile(
    rf"(?V1){_LETTERS}(?:(?:(?<!\d){_BETWEEN_LETTERS}(?!\d)|(?<=\d){_BETWEEN_DIGITS}(?=\d))"
    rf"{_LETTERS})*|{_RUN}"
)
"""A word by Unicode's rules (UAX #29), except that an underscore ends it; or an unspaced run."""
PLAIN_WORD = regex.compile(rf"(?V1){_LETTERS}(?:['’][[{_ALPHANUMERIC}{_MARK}]--\d]+)?|{_RUN}")
"""The same, but with no punctuation inside a word other than one apostrophe."""

_CHARACTER = regex.compile(r"\X")
_HAN = regex.compile(r"[\p{Han}\p{Ideographic}]")
_HANGUL = regex.compile(r"\p{Hangul}")
_APOSTROPHES = str.maketrans("\u2018\u2019", "''")
_DIGIT = regex.compile(r"\d")
# Invisible characters, the vowel marks that Arabic and Hebrew usually omit, and the dot that
# case folding leaves of the Turkish İ.
_OPTIONAL = regex.compile(
    rf"(?V1)[\p{{Default_Ignorable_Code_Point}}{_TATWEEL}"
    r"[\p{Mn}&&[\p{Block=Arabic}\p{Block=Hebrew}]]]|(?<=i)\u0307"
)


def fold(word: str) -> str:
    """One form for all cases, widths, ligatures, apostrophes and kinds of digit."""
    if word.isascii():
        return word.lower()
    folded = _OPTIONAL.sub("", unicodedata.normalize("NFKC", word).casefold())
    folded = _DIGIT.sub(lambda digit: str(unicodedata.digit(digit[0], digit[0])), folded)
    return unicodedata.normalize("NFC", folded).translate(_APOSTROPHES).strip() or word


def is_korean(character: str) -> bool:
    return bool(_HANGUL.match(character))


def characters(run: regex.Match[str]) -> list[tuple[str, Span]]:
    """An unspaced run's folded characters, each with its marks, and their places in the text."""
    return [(fold(one[0]), one.span()) for one in _CHARACTER.finditer(run.string, *run.span())]


def character_terms(run: regex.Match[str]) -> Iterator[tuple[str, Span]]:
    """An unspaced run's overlapping pairs, and the single characters that may be words.

    Those are Chinese characters, the first syllable of a Korean word, and a Thai consonant with its
    vowel sign. A bare letter of Thai or kana would match nearly every text.
    """
    found = characters(run)
    for place, (character, span) in enumerate(found):
        if place + 1 < len(found):
            following, (_, end) = found[place + 1]
            yield character + following, (span[0], end)
        begins_korean = is_korean(character) and not (place and is_korean(found[place - 1][0]))
        if len(found) == 1 or len(character) > 1 or begins_korean or _HAN.match(character):
            yield character, span
