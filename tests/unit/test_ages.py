"""No child is scored as an adult, however the file tells the age."""

from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lungate.imaging.decode import decode
from lungate.pipeline.age import check_age
from lungate.results.notices import DOUBTS
from tests.kit import forms

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def checked(given=None, *, spelt=None, **tags):
    """The age used and the notices' codes. `spelt` is Patient's Age as bytes, which pydicom would not write."""
    if spelt is not None:
        tags["PatientAge"] = "#" * len(spelt)
    film = forms.dicom(forms.sample((128, 128)), **{"StudyDate": None} | tags)
    if spelt:
        film = film.replace(
            b"AS%c\0" % (len(spelt) + 1 & ~1) + b"#" * len(spelt), b"AS%c\0" % (len(spelt) + 1 & ~1) + spelt
        )
    age, notices = check_age(given, decode(film).tags, (18, 120))
    return age, [notice.code for notice in notices]


SPELLINGS = {
    45: ["045Y", "45", "45 years old", "45 y/o", "45 y.o.", "045A", "45 Jahre", "45 лет", "540M"],
    90: ["90+", ">=90Y"],
    5: ["5 YRS", "5yo", "5 ans", "5 años", "5 anni", "5 år", "5 yaş", "5岁", "５歳", "5세", "age 5"],
    4.5: ["4Y6M", "4 years, 6 months", "4 ans et 6 mois", "4a 6m", "4歳6ヶ月"],
    2.5: ["2.5Y", "2,5 Jahre", "2.5", "030M", "30 meses"],
    0.06: ["003W", "21 days", "21 jours", "3 Wochen", "021D"],
    0: ["000D", "6h"],
}


@pytest.mark.parametrize(("text", "years"), [(text, years) for years, texts in SPELLINGS.items() for text in texts])
def test_the_usual_spellings(text, years):
    assert checked(spelt=text.encode()) == (pytest.approx(years, abs=0.01), ["age_out_of_range"] if years < 18 else [])


@pytest.mark.parametrize(
    ("text", "codec", "character_set"), [("5 años", "latin-1", None), ("5 лет", "iso8859-5", "ISO_IR 144")]
)
def test_an_age_in_the_files_own_character_set(text, codec, character_set):
    assert checked(spelt=text.encode(codec), SpecificCharacterSet=character_set)[0] == 5


@pytest.mark.parametrize("text", ["child", "-25Y", "030J", "20-30", "2 5", "2Y5Y", "411Y", "<18", "45Y\\3Y", "3 1/2"])
def test_an_unreadable_age_is_a_doubt_unless_another_source_tells_it(text):
    assert checked(PatientAge=text) == (None, ["age_unreadable"])
    assert checked(54, PatientAge=text) == (54, ["age_tag_ignored"])
    assert checked(PatientAge=text, PatientBirthDate="19700304", StudyDate="20200304") == (50, ["age_tag_ignored"])


@pytest.mark.parametrize("text", ["", "000Y", "0", "N/A", "ANONYMIZED", "XXXX"])
def test_a_withheld_age_is_unknown(text):
    assert checked(PatientAge=text) == (None, [])


@pytest.mark.parametrize("birth", ["19000101", "19010101", "18581117", "00000000", "00010101", "99991231", "11111111"])
def test_a_dummy_birth_date_is_unknown(birth):
    assert checked(PatientBirthDate=birth, StudyDate="20240101") == (None, [])


@pytest.mark.parametrize("study_date", [None, "00000000", "19000101", "19700101", "99999999", "soon"])
@pytest.mark.parametrize("tag", ["AcquisitionDate", "AcquisitionDateTime", "SeriesDate", "ContentDate"])
def test_any_real_date_of_the_film_gives_the_age(tag, study_date):
    taken = "19990303120000.5+0100" if tag.endswith("Time") else "19990303"
    assert checked(PatientBirthDate="19950101", StudyDate=study_date, **{tag: taken}) == (4, ["age_out_of_range"])


@given(
    st.dates(date(1935, 1, 1), date(1995, 12, 31)),
    st.integers(36, 60),
    st.sampled_from(["%Y%m%d", "%Y.%m.%d", "%Y-%m-%d", "%d%m%Y", "%d.%m.%Y", "%m/%d/%Y", "%Y", "%Y0231", "%Y0000"]),
)
def test_a_birth_date_in_any_order(born, years, layout):
    age, codes = checked(PatientBirthDate=born.strftime(layout), StudyDate=f"{born.year + years}1231")
    assert (age, codes) == (years, [])


def test_a_birthday_counts_from_its_day():
    assert checked(PatientBirthDate="20020615", StudyDate="20200614") == (17, ["age_out_of_range"])
    assert checked(PatientBirthDate="20020615", StudyDate="20200615") == (18, [])


def test_with_no_date_of_the_film_only_a_child_is_known():
    assert checked(PatientBirthDate=f"{date.today() - timedelta(1200):%Y%m%d}") == (3, ["age_out_of_range"])
    assert checked(PatientBirthDate="19600101") == (None, [])


@pytest.mark.parametrize("birth", ["150610", "19990101", "20980101", "spring"])
def test_a_birth_date_that_makes_no_sense_is_a_doubt(birth):
    assert checked(PatientBirthDate=birth, StudyDate="19980101") == (None, ["age_unreadable"])


@pytest.mark.parametrize(
    ("given", "tags", "age", "codes"),
    [
        (54, {"PatientAge": "003Y"}, 3, ["age_out_of_range", "ages_disagree"]),
        (3, {"PatientAge": "054Y"}, 3, ["age_out_of_range", "ages_disagree"]),
        (54, {"PatientAge": "030Y"}, 54, ["ages_disagree"]),
        (54, {"PatientAge": "053Y"}, 54, []),
        (18, {"PatientAge": "017Y"}, 17, ["age_out_of_range"]),
        (97, {"PatientAge": "090Y"}, 97, []),
        (54, {"PatientBirthDate": "20160101"}, 4, ["age_out_of_range", "ages_disagree"]),
        (None, {"PatientAge": "040Y", "PatientBirthDate": "20160101"}, 4, ["age_out_of_range", "ages_disagree"]),
        (None, {"PatientAge": "040Y", "PatientBirthDate": "19800101", "AcquisitionDate": "19920101"}, 40, []),
        (None, {"PatientAge": "040Y", "PatientBirthDate": "20200303"}, 40, []),
        (None, {"PatientBirthDate": "20200303"}, 0, ["age_out_of_range"]),
    ],
)
def test_no_source_of_an_age_overrules_another(given, tags, age, codes):
    assert checked(given, StudyDate="20200303", **tags) == (age, codes)
    assert set(codes) <= DOUBTS
