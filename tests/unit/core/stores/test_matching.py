import re

from hypothesis import given
from hypothesis import strategies as st

from airflow_provider_edu.core.stores.matching import Glob

names = st.text("ab", min_size=1, max_size=2)
parts = st.sampled_from(["a", "b", "*", "?", "a*", "[ab]b", "**"])


@given(st.lists(parts, max_size=3), st.lists(names, min_size=1, max_size=4))
def test_a_glob_agrees_with_a_regular_expression_and_never_prunes_a_match(pattern, path):
    glob, full = Glob("/".join(["/top/*", *pattern])), "/".join(["/top/x", *path])
    spelled = [
        "(/[^/]+)*" if p == "**" else "/" + p.replace("*", "[^/]*").replace("?", "[^/]") for p in pattern
    ]
    expression = "/top/x" + "".join(spelled) + "/[^/]+" * (pattern[-1:] == ["**"])

    assert glob.matches(full) == bool(re.fullmatch(expression, full))
    if glob.matches(full):
        assert all(glob.may_hold("/".join(["/top/x", *path[:end], ""])) for end in range(len(path)))


def test_a_glob_stays_out_of_folders_that_cannot_match():
    glob = Glob("/top/20*/scores/*.csv")
    assert glob.root == "/top/"
    assert not glob.may_hold("/top/private/")
    assert not glob.may_hold("/top/2027/scores/old/")
