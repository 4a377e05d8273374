"""What a column's name says of it. The words are English, and other names leave the decision to the values."""

import re
from enum import Enum, auto


class Naming(Enum):
    """What a name suggests that its column holds."""

    # One who is studied or recorded: `patient_id`, `subject`, `full_name`.
    PERSON = auto()
    # One who comes back, or one occasion: `customer_id`, `order_no`, a bare `id`.
    ACCOUNT = auto()
    # What new rows will have too: `store_id`, `postcode`, `agent`.
    SHARED = auto()
    # An identifier of something else: `device_id`.
    IDENTIFIER = auto()
    OTHER = auto()


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_PERSONS = _words(
    "patient subject participant person individual respondent volunteer proband donor employee student pupil child "
    "applicant candidate borrower policyholder passenger speaker animal mouse rat specimen pat subj emp"
)
_ACCOUNTS = _words("user customer cust client member subscriber visitor guest")
# Alone or with "number", these may be counts or types: a household of 4, the second visit.
_OCCASIONS = _words(
    "household family account sample session visit encounter admission stay case incident event order transaction "
    "booking invoice claim loan policy ticket recording record"
)
_SHARED = _words(
    "store shop branch outlet warehouse product item sku article brand make model category class type genre "
    "postcode postal zip zipcode city town county district region state country area zone neighbourhood neighborhood "
    "location station airport route manager mgr supervisor agent rep seller vendor supplier merchant carrier "
    "company employer department dept team role resource campaign channel doctor physician provider teacher "
    "hotel restaurant school hospital clinic office depot factory market suburb street ward borough part movie book"
)
_IDS = _words("id uid uuid guid identifier")
_SUFFIXES = _IDS | _words("no nr num nbr number code key ref hash name")
_PERSONAL_NAMES = _words("ssn mrn iban usubjid username fullname surname lastname nhsnumber passportnumber")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+")
_ATTRIBUTE_DATES = re.compile(r"birth|\bdob\b|born|founded|established|built|expir")
_TIME_WORDS = _words("date day time timestamp datetime ts epoch at")


def _words_in(name: str) -> list[str]:
    """A name's words in lower case, with `patientid` and `id_patient` both as "patient", "id"."""
    words = [word.casefold() for word in _WORD.findall(name)]
    if words and words[-1].endswith("id") and words[-1][:-2] in _PERSONS | _ACCOUNTS | _OCCASIONS | _SHARED:
        return [*words[:-1], words[-1][:-2], "id"]
    return [*words[1:], words[0]] if len(words) == 2 and words[0] in _IDS else words


def read_name(name: str) -> Naming:
    """Return what a name suggests. Its last noun decides, so `customer_type` names no customer."""
    words = _words_in(name)
    if "".join(words) in _PERSONAL_NAMES:
        return Naming.PERSON
    if len(words) == 1 and words[0] in _IDS:
        return Naming.ACCOUNT
    suffix = words.pop() if words and words[-1] in _SUFFIXES else ""
    noun = words[-1] if words else ""
    # `cost_per_patient` is a measure.
    is_whole_name = bool(suffix) or len(words) == 1
    if noun in _PERSONS and is_whole_name:
        return Naming.PERSON
    if (noun in _ACCOUNTS and is_whole_name) or (noun in _OCCASIONS and suffix in _IDS):
        return Naming.ACCOUNT
    if _SHARED.intersection(words):
        return Naming.SHARED
    return Naming.IDENTIFIER if suffix in _IDS or (suffix == "name" and not noun) else Naming.OTHER


def says_identifier(name: str) -> bool:
    """Return whether a name ends in a word such as `id`."""
    return bool(_IDS.intersection(_words_in(name)[-1:]))


def names_a_time(name: str) -> bool:
    """Return whether a name is such as `timestamp` or `created_at`."""
    return bool(_TIME_WORDS.intersection(_words_in(name)))


def names_an_attribute(name: str) -> bool:
    """Return whether a date's name is such as `birth_date`, which does not say when a row was recorded."""
    return _ATTRIBUTE_DATES.search(" ".join(_words_in(name))) is not None
