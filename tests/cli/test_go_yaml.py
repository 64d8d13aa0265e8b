import pytest

from kubectl_raykueue.formats.documents import BrokenFile, parse_documents


def test_aliases_are_counted_over_the_whole_file():
    part = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(16))
    assert len(parse_documents("x", part)) == 1
    with pytest.raises(BrokenFile, match="aliases expand"):
        parse_documents("x", f"{part}---\n{part}")


def test_the_deepest_nesting_is_taken_and_no_more():
    assert parse_documents("x", f"a: {'[' * 99}x{']' * 99}")
    with pytest.raises(BrokenFile, match="100 levels"):
        parse_documents("x", f"a: {'[' * 100}{']' * 100}")
