import pytest

import glmfit
from glmfit.inference.terms.labels import captions


@pytest.mark.parametrize(
    ("terms", "name", "caption"),
    [
        ("C(race, Treatment('white'))", "C(race, Treatment('white'))[T.other]", "race: other"),
        ("0 + race", "race[black]", "race: black"),
        ("smoke + race + race:smoke", "race[T.white]:smoke[T.yes]", "race: white × smoke: yes"),
        ("smoke / poly(age, 2)", "smoke[no]:poly(age, 2)[2]", "smoke: no × poly(age, 2)[2]"),
        ("cut(age, c(0, 20, 50))", "cut(age, c(0, 20, 50))[T.(20,50]]", "age: (20,50]"),
        ("ordered(race)", "ordered(race)[.Q]", "race: quadratic contrast"),
        ("`a:b[T.c]`", "a:b[T.c]", "a:b[T.c]"),
    ],
)
def test_a_caption_goes_with_its_coefficient(births, terms, name, caption):
    fit = glmfit.logit(f"low ~ {terms}", births.assign(**{"a:b[T.c]": births.lwt}))
    assert captions(fit._model)[fit.params.index.get_loc(name)].text == caption
