import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relake.dlq.splice import field_text, with_field


@pytest.mark.parametrize(
    ("before", "path", "after"),
    [
        (
            '\ufeff{ "b":1.10,\r\n "a" : "}\\"" , "c":1e400}',
            "a",
            '\ufeff{ "b":1.10,\r\n "a" : 7 , "c":1e400}',
        ),
        ('{"b": {"a": 1}, "\\u0061": 2}', "a", '{"b": {"a": 1}, "\\u0061": 7}'),
        ('{"a": 1, "a": 2}', "a", '{"a": 7, "a": 7}'),
        ('{"b": "\\u00e9" }', "a", '{"b": "\\u00e9","a":7 }'),
        ("{ }", "a.b", '{"a":{"b":7} }'),
        ('{"a": null}', "a.b", '{"a": {"b":7}}'),
    ],
)
def test_only_the_field_changes(before, path, after):
    assert with_field(before, path.split("."), "7") == after


def test_a_path_through_something_else_is_an_error():
    with pytest.raises(ValueError, match="not a JSON object"):
        with_field('{"a": [1]}', ["a", "b"], "7")


JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=1), inner),
    max_leaves=6,
)


@given(st.dictionaries(st.text(max_size=1), JSON), st.text(max_size=1), st.sampled_from([None, 2]))
def test_it_agrees_with_parsing(document, name, indent):
    changed = with_field(json.dumps(document, indent=indent), [name], "[7]")
    assert json.loads(changed) == document | {name: [7]}
    assert field_text(changed, [name]) == "[7]"
