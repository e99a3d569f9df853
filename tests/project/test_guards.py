from acceptance.guards import GUARDS
from tests.support.scratch import CHECKOUT


def test_every_guard_that_is_broken_on_purpose_still_names_its_line_and_its_test():
    for guard in (guard for guards in GUARDS.values() for guard in guards):
        source = (CHECKOUT / "src/longwatch" / guard.file).read_text()
        assert guard.break_in(source) != source, guard
        file, _, test = guard.test.partition("::")
        assert f"def {test.partition('[')[0]}" in (CHECKOUT / file).read_text(), guard
