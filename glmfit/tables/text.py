"""Text that would make a factor which nobody meant."""

import re
import unicodedata
from collections.abc import Callable, Sequence

from glmfit.errors import DataError, listing
from glmfit.support.arrays import Label

# With any grouping or decimal marks, a currency or percent sign, or an accountant's brackets.
NUMBER = re.compile(
    r"\s*[('’=\"]*[-+−–]?\s*[$€£¥₹]?\s*[-+−]?(\d+([\s,.'’_]\d+)*[.,]?|[.,]\d+)([eE][-+]?\d+)?"
    r"\s*[$€£¥₹%]?[-)\"]?\s*"
)
PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
MEASUREMENT = re.compile(r"\s*([<>]=?|[A-Z]{3} )?\s*-?[\d.,]+\s*[^\d\s]{0,6}\s*")
DATE = re.compile(r"\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|[A-Za-z]{3})[-/. ]\d{2,4})\b.*")
MISSING_WORDS = re.compile(r"\s*(|n/?a|nan|null|none|missing|[-.?–—]+|#.*[!?A])\s*", re.IGNORECASE)
# Terminal colours, HTML tags, spaces, invisible characters, a closing stop, and wrapping marks.
STRAY = re.compile(r"\x1b\[[\d;]*m|</?[a-z]+ ?/?>|[\s\x00-\x1f\u00ad\u200b\ufeff]|[.,;]\s*$")
WRAPPED = re.compile(r"""([*_`"']+)(.+)\1""")
BAND = re.compile(r"[<>≤≥]=? ?\d+|\d+ ?(\+|[-–] ?\d+|or \w+)")
CODE = re.compile(r"[a-z]{1,2}|(([a-z])/?\2)+", re.IGNORECASE)
MANY_LEVELS = 20
EXAMINED = 2000


def check_text(
    name: str,
    labels: Sequence[Label],
    locate: Callable[[set[Label]], str],
    dropped: Sequence[Label] = (),
) -> None:
    """Refuse numbers or dates held as text, blanks, and labels that differ only by a slip.

    `locate` describes the first cell that holds one of some labels. Labels in `dropped` rows are
    no fault, but may be what made text of a column of numbers.
    """
    texts = [str(text) for text in labels]
    way_out = f"If it is meant as a factor, write factor({name}) or give it a category dtype."
    examined = [text for text in texts[:EXAMINED] if not MISSING_WORDS.fullmatch(text)]

    def mostly(pattern: re.Pattern[str]) -> bool:
        return 2 * sum(bool(pattern.fullmatch(text)) for text in examined) > len(examined)

    if mostly(DATE):
        raise DataError(
            f"Column {name!r} holds dates as text, such as {examined[0]!r}. Turn them into a "
            f"number, such as days since the first. {way_out}"
        )
    if mostly(NUMBER) or (len(texts) > MANY_LEVELS and mostly(MEASUREMENT)):
        odd = {text for text in (*texts, *map(str, dropped)) if not PLAIN_NUMBER.fullmatch(text)}
        convert = (
            "convert it with pandas.to_numeric, or read the file with the right na_values=, "
            "decimal= and thousands=, and with skiprows= for a row of units."
        )
        are_bands = len(texts) <= MANY_LEVELS and all(map(BAND.fullmatch, odd))
        raise DataError(
            f"Column {name!r} holds numbers as text: see {locate({*(odd or texts)})}. "
            + (f"{way_out} If not, {convert}" if are_bands else f"To use them, {convert} {way_out}")
        )
    if blank := {text for text in labels if not str(text).strip()}:
        raise DataError(
            f"Column {name!r} has blank labels: see {locate(blank)}. Make them missing values, or "
            f"give them a name. {way_out}"
        )
    spellings: dict[str, list[str]] = {}
    for text in texts:
        spellings.setdefault(_essence(text), []).append(text)
    if len(spellings) < len(texts):
        clashes = [text for same in spellings.values() if len(same) > 1 for text in same]
        unify = "unify them, as with .str.strip().str.lower()."
        # In short codes, such as the genotypes AA, Aa and aa, case often has a meaning.
        are_codes = len(texts) <= MANY_LEVELS and all(map(CODE.fullmatch, clashes))
        raise DataError(
            f"Column {name!r} has labels that differ only in case, spaces or stray marks: "
            f"{listing(clashes)}. "
            + (
                f"{way_out} If not, {unify}"
                if are_codes
                else f"If they are slips, {unify} {way_out}"
            )
        )


def _essence(text: str) -> str:
    text = STRAY.sub("", unicodedata.normalize("NFKC", text).casefold())
    return wrapped[2] if (wrapped := WRAPPED.fullmatch(text)) else text
