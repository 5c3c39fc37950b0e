"""The words that stand for no value."""

SPREADSHEET_ERRORS = [
    "#DIV/0!",
    "#NAME?",
    "#NULL!",
    "#NUM!",
    "#REF!",
    "#VALUE!",
    "#SPILL!",
    "#CALC!",
]
# "None" is missing here: it is a real category in columns such as home ownership.
BLANKS = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "null", "\\N"]
BLANKS += SPREADSHEET_ERRORS

# These two are in lower case.
BLANK_WORDS = frozenset(blank.lower() for blank in BLANKS)
BLANK_NUMBERS = BLANK_WORDS | {"none", "n.a.", "?", ".", "-", "--", "–", "—"}
