"""A file is known again by what sets it apart, however many others are like it."""

from longwatch.workspace.likeness import likenesses

FORM = b"".join(b"key%d = value%d\n" % (n, n) for n in range(20))
OLD = {b"%d.ini" % n: FORM + b"id%d = own%d\n" % (n, n) for n in range(100)}


def pairs(new):
    return sorted((old, path) for _, old, path in likenesses(OLD.get, OLD.keys(), new.get, new))


def test_files_that_were_edited_where_they_are_pair_only_with_themselves():
    assert pairs({path: text + b"more\n" for path, text in OLD.items()}) == sorted((p, p) for p in OLD)


def test_each_of_many_files_of_one_form_is_found_once_under_its_new_name():
    moved = {b"old/" + path: b"first\n" + text for path, text in OLD.items()}

    assert pairs(moved) == sorted((path, b"old/" + path) for path in OLD)
