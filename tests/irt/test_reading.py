"""Data as people have it is read alike, or refused with a remedy."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from polgp import DataError, OptionError, SizeError, irt
from polgp.irt.answer_codes import read_codes
from polgp.irt.answer_sheet import read_layout
from polgp.irt.responses import read_new, read_responses

VOTES = pd.DataFrame(
    {"c": [1, 0, 0, 1, np.nan], "a": [0, 0, 1, 1, 1], "b": [1, np.nan, 0, 0, 1]},
    index=["Ng", "Abe", "Cruz", "Lee", "Diaz"],
)
EXPECTED = VOTES.fillna(-1).to_numpy()
LONG = {"person": "who", "item": "call", "response": "vote"}
SCALE = ["Disagree", "Neutral", "Agree"]


def read(data, person=None, item=None, response=None, codes=None):
    return read_responses(data, read_layout(person, item, response), read_codes(codes))


def long(wide):
    return wide.rename_axis("who").reset_index().melt("who", var_name="call", value_name="vote")


def words(yes, no, missing=None):
    return VOTES.map(lambda vote: missing if np.isnan(vote) else yes if vote else no)


def ordered(frame, levels):
    return frame.astype(pd.CategoricalDtype(levels, ordered=True))


FORMS = {
    "floats": (VOTES, {}),
    "array": (VOTES.to_numpy(), {}),
    "nullable": (VOTES.astype("Int8"), {}),
    "booleans": (VOTES.astype("boolean"), {}),
    "arrow": (VOTES.astype("int64[pyarrow]"), {}),
    "signs": (2 * VOTES - 1, {}),
    "one and two": (VOTES + 1, {}),
    "words": (words("Yea", "Nay"), {}),
    "padded words and blanks": (words(" YES ", "no\xa0", " "), {}),
    "numbers as text": (words("1", "0.0", ""), {}),
    "categoricals": (words("Aye", "No").astype("category"), {}),
    "yes declared first": (ordered(words("Yes", "No"), ["Yes", "No"]), {}),
    "declared order": (ordered(words("Left", "Right"), ["Right", "Centre", "Left"]), {}),
    "voteview": (words(1, 6, 9).assign(a=[4, 5, 2, 3, 1]), {"codes": "voteview"}),
    "mapped": (words("Oui", "Non", "Absent"), {"codes": {"oui": 1, "NON": 0, "Absent": None}}),
    "listed": (words(1, 5), {"codes": [5, 1]}),
    "names in a column": (VOTES.reset_index(), {"person": "index"}),
    "named index": (VOTES.rename_axis("who"), {}),
    "listed items": (VOTES.assign(age=range(40, 45)), {"item": VOTES.columns}),
    "polars": (pl.from_pandas(words("Yea", "Nay").reset_index()), {"person": "index"}),
    "long": (long(VOTES), LONG),
    "long without the missing": (long(VOTES[["c", "a", "b"]]).drop(index=11), LONG),
    "long categoricals": (long(words("Yea", "Nay")).astype("category"), LONG),
    "long, indexed": (long(VOTES).set_index(["who", "call"]), LONG),
    "long polars": (pl.from_pandas(long(VOTES)).lazy(), LONG),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_are_read_alike(form):
    data, options = FORMS[form]
    before = data.copy() if isinstance(data, pd.DataFrame) else None
    responses = read(data, **options)
    assert np.array_equal(responses.categories, EXPECTED)
    if form != "array":
        assert list(responses.people.index) == list(VOTES.index)
        assert list(responses.items) == list(VOTES.columns)
    again, unscored = read_new(responses, data)
    assert np.array_equal(again, EXPECTED) and not unscored
    if before is not None:
        pd.testing.assert_frame_equal(data, before)


SURVEY = pd.DataFrame({"q": np.resize([1, 2, 3, 4, 8], 40), "r": np.resize(range(11), 40)})
TWO_SESSIONS = pd.concat([VOTES, VOTES.add_suffix("2").add_suffix("2", axis=0)])
REFUSALS = {
    "voteview": (words(1, 6, 9), {}, "codes='voteview'"),
    "only yeas and nays": (words(1, 6), {}, "codes='voteview'"),
    "all nine codes": (np.resize(np.arange(1, 10), (10, 4)), {}, "codes='voteview'"),
    "nine for absent": (VOTES.fillna(9), {}, "9 is in 'c'"),
    "nine among words": (words("Yea", "Nay", "9"), {}, "9 is in 'c'"),
    "zero for absent": (words(1, -1, 0), {}, "may be codes"),
    "a code in one item": (SURVEY, {}, "'q' holds 1, 2, 3, 4, 8"),
    "abstentions": (words("Yea", "Nay", "Present"), {}, "'c' holds 'Present'"),
    "unordered words": (words("Left", "Right"), {}, "'Left', 'Right', whose place"),
    "no opinion in the order": (
        ordered(words("Agree", "Disagree", "Don’t know"), [*SCALE, "Don’t know"]),
        {},
        "Don’t know",
    ),
    "a code left out": (words(1, 6, 9), {"codes": {1: 1, 6: 0}}, "9, which codes= does not"),
    "fractions": (VOTES / 2, {}, "0.5"),
    "infinity": (VOTES.fillna(np.inf), {}, "inf"),
    "names": (VOTES.reset_index(), {}, "'index' holds .* person="),
    "party codes": (VOTES.assign(party=[100, 200, 200, 100, 200]), {}, "'party'.* item="),
    "identifiers": (SURVEY.assign(id=range(40)), {}, "'id' has 40 different"),
    "long taken for wide": (long(VOTES), {}, "response="),
    "repeated people": (VOTES.rename({"Abe": "Ng"}), {}, "label 'Ng'"),
    "no label": (VOTES.rename({"Abe": np.nan}), {}, "index, .* missing in 1 row"),
    "no item's label": (VOTES.rename(columns={"a": np.nan}), {}, "column has no label"),
    "repeated items": (VOTES.rename(columns={"a": "b"}), {}, "named 'b'"),
    "repeated pairs": (long(VOTES).iloc[[*range(15), 6]], LONG, "first 'Abe' and 'a'"),
    "one name in two cases": (long(VOTES).replace({"Abe": "ng "}), LONG, "'Ng' and 'ng '"),
    "one name in two typings": (long(VOTES).replace({"Abe": "Ng."}), LONG, "punctuation"),
    "no name": (long(VOTES).replace({"Abe": None}), LONG, "'who' .* missing in 3 rows"),
    "no such column": (long(VOTES), LONG | {"response": "votes"}, "Did you mean 'vote'"),
    "unanimity": (VOTES * 0, {}, "at least 2 items"),
    "no rows": (VOTES.head(0), {}, "at least 2 items"),
    "no long rows": (long(VOTES).head(0), LONG, "at least 2 items"),
    "nothing in common": (TWO_SESSIONS, {}, "2 groups .* 'Ng' and 'Ng2'"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_doubtful_data_are_refused(name):
    data, options, message = REFUSALS[name]
    with pytest.raises(DataError, match=message):
        irt(data, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "anova"}, "kernel must be one of"),
        ({"stretch": "no"}, "stretch must be"),
        ({"draws": 0}, "draws must be"),
        ({"chains": 1.5}, "chains must be"),
        ({"seed": None}, "seed must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"item": "a"}, "Long data need"),
        ({"codes": "icpsr"}, "codes cannot be"),
        ({"codes": {1: "yea"}}, "a number or None"),
        ({"codes": {"Yea": 1, "yea": 0}}, "two meanings"),
        ({"codes": {1: 1, 0: 0, np.nan: 0}}, "fill it in first"),
        ({"anchor": "cruz"}, "Did you mean 'Cruz'"),
        ({"anchor": 0}, "not among the people"),
        ({"anchor": ["Ng", "Abe"]}, "one label"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(OptionError, match=message):
        irt(VOTES, **options)


def test_limits_of_size():
    diagonal = pd.DataFrame({"who": range(3000), "call": range(3000), "vote": 1})
    with pytest.raises(SizeError, match="9,000,000 cells"):
        irt(diagonal, **LONG)
    with pytest.raises(SizeError, match="60,000 people"):
        irt(np.zeros((60_000, 2)))
    with pytest.raises(SizeError, match="Lower draws="):
        irt(np.resize([0, 1, 1], (400, 2)), draws=100_000)


def test_a_category_that_an_item_lacks_is_not_taken_for_another():
    answers = pd.DataFrame({"q": SCALE, "r": ["Disagree", "Neutral", "Neutral"]})
    responses = read(ordered(answers, SCALE))
    categories, unscored = read_new(responses, answers.assign(r="Agree"))
    assert categories.tolist() == [[0, -1], [1, -1], [2, -1]] and unscored == 3


def test_yes_is_another_word_for_one_only_beside_zero():
    assert read(VOTES).category_of(0, "yes") == 1
    assert read(VOTES.fillna(2)).category_of(0, "yes") == -1
    with pytest.raises(DataError, match="no answer in the fitted data"):
        read_new(read(VOTES + 1), words("Yes", "Yes"))


def test_a_declared_order_keeps_words_of_like_meaning_apart():
    levels = ["Oppose", "Disapprove", "Approve", "Support"]
    responses = read(ordered(pd.DataFrame({"q": levels, "r": levels[::-1]}), levels))
    assert responses.categories.T.tolist() == [[0, 1, 2, 3], [3, 2, 1, 0]]


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.integers(2, 5), st.floats(0, 0.4))
def test_shuffled_long_data_give_the_wide_data_s_answers(seed, categories, missing):
    rng = np.random.default_rng(seed)
    wide = pd.DataFrame(rng.integers(categories, size=(12, 6)), dtype=float)
    wide = wide.mask(rng.random(wide.shape) < missing)
    wide.loc[0], wide[[4, 5]] = np.nan, 1.0
    wide.loc[1:2, :3] = [[0] * 4, [1] * 4]
    wide[3] = wide[3].where(wide[3] == 0)
    responses = read(long(wide).sample(frac=1, random_state=rng), **LONG, codes=range(5))
    contested = wide.loc[:, wide.nunique() > 1]
    used = contested.dropna(how="all")
    assert set(responses.unanimous_items) == set(wide) - set(contested)
    assert set(responses.idle_people) == set(wide.index) - set(used.index)
    expected = (used.rank(method="dense") - 1).fillna(-1).loc[responses.people.index]
    assert np.array_equal(responses.categories, expected[responses.items])


@pytest.mark.parametrize("odd", ["-9. Refused", "-6. No post-election interview", "99. No sabe"])
def test_a_coded_refusal_is_not_an_end_of_the_scale(odd):
    answers = words("2. Agree", "1. Disagree", odd)
    levels = sorted(["2. Agree", "1. Disagree", odd])
    with pytest.raises(DataError, match=odd):
        read(ordered(answers, levels))
    read(ordered(answers.mask(answers == odd), levels))
