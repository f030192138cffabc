"""Text that would make a factor which nobody meant."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from statistics import mode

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
END = "\x7f"  # around each label, when all are cleaned as one text
# A closing stop, terminal colours, HTML tags, and spaces or invisible characters.
STRAY = (rf"[.,;]\s*(?={END})", r"\x1b\[[\d;]*m", r"</?[a-z]+ ?/?>", r"[\s\0-\x1f\xad\u200b\ufeff]")
WRAPPED = re.compile(rf"""{END}([*_`"']+)([^{END}]+)\1(?={END})""")
KEY = re.compile(r"\S*[a-z]\S*[A-Z]\S*")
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
    _check_slips(name, texts, locate, way_out, keeps_case=False)


def check_identifiers(
    name: str, texts: Sequence[str], locate: Callable[[set[Label]], str], way_out: str
) -> None:
    """As `check_text`, but labels of groups may be numbers, dates, or keys whose case counts."""
    _check_slips(name, texts, locate, way_out, are_keys(texts))


def _check_slips(
    name: str,
    texts: Sequence[str],
    locate: Callable[[set[Label]], str],
    way_out: str,
    keeps_case: bool,
) -> None:
    if not all(map(str.strip, texts)):
        blank: set[Label] = {text for text in texts if not text.strip()}
        raise DataError(
            f"Column {name!r} has blank labels: see {locate(blank)}. Make them missing values, or "
            f"give them a name. {way_out}"
        )
    cleaned = essences(texts, keeps_case)
    if cleaned is texts or len(set(cleaned)) == len(texts):
        return
    spellings: dict[str, list[str]] = {}
    for text, essence in zip(texts, cleaned, strict=True):
        spellings.setdefault(essence, []).append(text)
    clashes = [text for same in spellings.values() if len(same) > 1 for text in same]
    unify = f"unify them, as with .str.strip(){'' if keeps_case else '.str.lower()'}."
    # In short codes, such as the genotypes AA, Aa and aa, case often has a meaning.
    are_codes = len(texts) <= MANY_LEVELS and all(map(CODE.fullmatch, clashes))
    raise DataError(
        f"Column {name!r} has labels that differ only in case, spaces or stray marks: "
        f"{listing(clashes)}. "
        + (f"{way_out} If not, {unify}" if are_codes else f"If they are slips, {unify} {way_out}")
    )


def essences(texts: Sequence[str], keeps_case: bool) -> Sequence[str]:
    """What is left of each label without slips; or the same object, if that changes none."""
    given = whole = END.join(["", *texts, ""])
    if whole.count(END) != len(texts) + 1:
        whole = END.join(["", *(text.replace(END, "") for text in texts), ""])
    whole = unicodedata.normalize("NFKC", whole)
    whole = whole if keeps_case else whole.casefold()
    for stray in STRAY:
        whole = re.sub(stray, "", whole)
    whole = WRAPPED.sub(END + r"\2", whole)
    return texts if whole == given else whole.split(END)[1:-1]


def are_keys(texts: Sequence[str]) -> bool:
    """Whether case is plainly part of the labels, as in base 62.

    Such keys are mostly of one length, and past the first letter are as often in either case.
    """
    sample = texts[:: len(texts) // EXAMINED + 1]
    length = mode([*map(len, sample)] or [0])
    alike = [text for text in sample if len(text) == length]
    if 2 * len(alike) <= len(sample) or 10 * sum(map(bool, map(KEY.fullmatch, alike))) < len(alike):
        return False
    return any(
        min(sum(map(str.isupper, letters)), sum(map(str.islower, letters))) > 0.3 * len(alike)
        for letters in list(zip(*alike, strict=True))[1:]
    )
