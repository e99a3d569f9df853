"""A schedule fires once for each due time."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import islice, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longwatch.core.base import attention, workspaces
from longwatch.core.base.actors import OWNER, STEWARD
from longwatch.core.base.model import Folder, GoalSpec, Workspace
from longwatch.core.dispatch import runners
from longwatch.core.goals import goals, notes
from longwatch.core.schedules import firings, schedules, timetables
from longwatch.core.schedules.schedules import ScheduleSpec
from longwatch.core.upkeep import removal
from longwatch.errors import Conflict, Forbidden, Invalid
from longwatch.operations.edit_schedule import ScheduleChange, edit_schedule
from longwatch.settings import Settings

HERE = GoalSpec(objective="update the locks", dir="/code/shop", machine="laptop", worktree=True)
ANYWHERE = GoalSpec(objective="update the locks", workspace="shop", worktree=True)


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def clock_time(moment):
    return f"{datetime.fromtimestamp(moment, UTC):%H:%M}"


def add(store, goal=HERE, **times):
    return store.write(schedules.add_schedule, OWNER, ScheduleSpec(goal=goal, **times))


def join(store, machine="laptop"):
    return store.write(runners.register, machine, 1, 0.0, True, ["codex"], 30).id


def add_shop(store, machine):
    folder = Folder(workspace="shop", machine=machine, dir="/code/shop", path="")
    store.write(workspaces.add_workspace, OWNER, Workspace(id="shop"), folder)


def results(store):
    return [firing.result for firing in reversed(store.read(schedules.history, "s1", None).items)]


def started(store):
    return store.read(goals.list_goals).total


def needs(store):
    return [item.text for item in store.read(attention.list_attention).items]


def test_a_cron_line_keeps_to_its_zone_as_the_clocks_change(store, clock):
    clock.now = utc("2030-10-25 12:00")
    added, runner, fired = add(store, cron=" 30  6 * * * ", zone="europe/warsaw"), join(store), []

    for number in (1, 2, 3):
        clock.advance(store.read(firings.seconds_to_next, runner))
        store.write(firings.take_due, runner)
        store.write(goals.cancel_goal, OWNER, f"g{number}")
        fired.append(clock_time(clock.now))

    assert (added.cron, added.zone) == ("30 6 * * *", "Europe/Warsaw")
    assert added.next == [
        "2030-10-26T06:30:00+02:00",
        "2030-10-27T06:30:00+01:00",
        "2030-10-28T06:30:00+01:00",
    ]
    assert (fired, results(store)) == (["04:30", "05:30", "05:30"], ["started"] * 3)


@pytest.mark.parametrize(
    ("line", "after", "expected"),
    [
        ("30 2 * * *", "2030-03-30 12:00", ["03-31T03:00:00+02:00", "04-01T02:30:00+02:00"]),
        ("30 2 * * *", "2030-10-26 12:00", ["10-27T02:30:00+02:00", "10-28T02:30:00+01:00"]),
        ("30 2 * * *", "2030-10-27 01:10", ["10-28T02:30:00+01:00", "10-29T02:30:00+01:00"]),
        ("30 * * * *", "2030-10-27 00:10", ["10-27T02:30:00+02:00", "10-27T02:30:00+01:00"]),
    ],
)
def test_a_time_that_the_clocks_skip_or_repeat_is_due_once(line, after, expected):
    due = islice(timetables.cron_times(line, "Europe/Warsaw", utc(after)), 2)
    assert [timetables.local_time(moment, "Europe/Warsaw")[5:] for moment in due] == expected


@given(
    st.sampled_from(["30 2 * * *", "*/20 * * * *", "0 1-3 * * *", "15,45 2 * * sun", 0.1, 1234.5]),
    st.sampled_from(["2030-03-30 22:00", "2030-10-26 22:00"]),
    st.floats(0, 6 * 3600),
)
def test_starting_again_from_any_due_time_gives_the_same_later_times(times, night, offset):
    spec = ScheduleSpec(
        goal=HERE, zone="Europe/Warsaw", **{"cron" if isinstance(times, str) else "every": times}
    )
    created, after = utc(night), utc(night) + offset
    for earlier, later in pairwise([after, *islice(schedules.times(spec, created, after), 8)]):
        assert earlier < later == next(schedules.times(spec, created, earlier))


@pytest.mark.parametrize("skip", [False, True])
def test_downtime_costs_one_run_or_none_and_the_history_shows_what_was_missed(store, clock, skip):
    clock.now = utc("2030-05-01 08:55")
    add(store, cron="@hourly", skip_missed=skip)
    clock.now = utc("2030-05-01 12:05")

    store.write(firings.take_due, join(store))

    history = [(clock_time(each.due), each.result) for each in store.read(schedules.history, "s1").items]
    missed = [(time, "missed") for time in ("12:00", "11:00", "10:00", "09:00")]
    assert history == (missed if skip else [("12:05", "caught_up"), *missed])
    assert started(store) == (0 if skip else 1)
    assert clock_time(store.read(schedules.show_schedule, "s1").due) == "13:00"


def test_years_of_downtime_leave_a_short_history(store, clock):
    add(store, cron="* * * * *")
    clock.advance(5 * 365 * 86400)
    store.write(firings.take_due, join(store))

    history = store.read(schedules.history, "s1")
    assert (history.total, started(store), history.items[1].detail) == (102, 1, "and every later time")


def test_many_runners_fire_a_due_time_once_and_none_before_it(store, clock):
    add(store, every=1800)
    team = [join(store, f"machine{number}") for number in range(4)]
    for seconds, expected in [(1799, 0), (1, 1), (1, 1)]:
        clock.advance(seconds)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda runner: store.write(firings.take_due, runner), team))
        assert started(store) == expected
    assert results(store) == ["started"]


def test_a_run_never_overlaps_the_last_and_a_paused_one_is_reported_once(store, clock):
    add(store, every=600)
    runner = join(store)

    def tick():
        clock.advance(600)
        store.write(firings.take_due, runner)

    tick()
    tick()
    assert needs(store) == []
    store.write(goals.pause_goal, OWNER, "g1")
    tick()
    tick()
    assert needs(store) == ["schedule s1 can't run: its last run, g1, is paused; resume or cancel that"]
    store.write(goals.cancel_goal, OWNER, "g1")
    tick()
    assert (results(store), needs(store)) == (["started", "overlap", "overlap", "overlap", "started"], [])


def test_only_a_runner_with_the_folder_tries_the_command_and_only_success_makes_a_goal(store, clock):
    add_shop(store, "laptop")
    add(store, ANYWHERE, every=600, when="test -f ready")
    laptop, second, server = join(store), join(store), join(store, "server")

    for verdict in ("unmet", "failed", "met"):
        clock.advance(600)
        assert store.read(firings.seconds_to_next, server) is None
        assert store.write(firings.take_due, server) == []
        [probe] = store.write(firings.take_due, laptop)
        assert (store.write(firings.take_due, second), started(store)) == ([], 0)
        for _ in range(2):
            store.write(firings.report, probe, verdict, "3 updates")
        assert len(needs(store)) == (verdict == "failed")

    assert (results(store), started(store)) == (["unmet", "failed", "started"], 1)
    assert "3 updates" in store.read(notes.list_notes, "g1").items[0].text


def test_a_due_time_outlives_the_runner_that_was_trying_its_command(store, clock):
    add(store, every=600, when="true")
    dying, heir = join(store), join(store)
    clock.advance(600)
    [lost] = store.write(firings.take_due, dying)
    store.write(runners.retire, dying)

    [probe] = store.write(firings.take_due, heir)
    store.write(firings.report, lost, "met", "")
    assert started(store) == 0
    store.write(firings.report, probe, "met", "")
    assert (results(store), started(store)) == (["started"], 1)


def test_a_schedule_whose_workspace_is_gone_says_so_and_a_removed_one_starts_nothing(store, clock):
    add_shop(store, "laptop")
    add(store, ANYWHERE, every=600, when="true")
    add(store, every=600, when="true")
    store.write(removal.remove_workspace, OWNER, "shop")
    clock.advance(600)

    [probe] = store.write(firings.take_due, join(store))

    assert results(store) == ["failed"]
    assert "workspace shop was removed" in needs(store)[0]
    for id in ("s1", "s2"):
        store.write(schedules.remove_schedule, OWNER, id)
    store.write(firings.report, probe, "met", "")
    assert (started(store), needs(store), store.read(schedules.list_schedules).total) == (0, [], 0)


def test_wrong_times_are_refused_with_an_example(store):
    lines = [
        "",
        "daily",
        "61 * * * *",
        "* * * *",
        "0 * * * * *",
        "0 0 30 2 *",
        "*/0 * * * *",
        "² * * * *",
        "@reboot",
    ]
    for line in lines:
        with pytest.raises(Invalid, match=r"like '30 6 \* \* mon-fri'"):
            add(store, cron=line)
    for zone in ["", "Warsaw", "Europe", "../UTC", "/etc/localtime", "+02:00", "a\0b", "x" * 5000]:
        with pytest.raises(Invalid, match="like Europe/Warsaw"):
            add(store, cron="@daily", zone=zone)
    for times in [{}, {"cron": "@daily", "every": 60}, {"every": 0}, {"every": float("nan")}]:
        with pytest.raises(Invalid, match="30m"):
            add(store, **times)
    with pytest.raises(Forbidden):
        store.write(schedules.add_schedule, STEWARD, ScheduleSpec(goal=HERE, every=60))
    assert store.read(schedules.list_schedules).total == 0


def edit(store, **change):
    return store.write(edit_schedule, OWNER, None, Settings(), "s1", ScheduleChange(**change))


def test_an_edit_changes_only_what_is_given_and_only_new_times_move_the_next_one(store, clock):
    clock.now = utc("2030-05-01 08:55")
    add(store, every=600, when="true", skip_missed=True)
    clock.advance(700)

    edited = edit(store, checks=("make",), max_turns=3)
    assert (edited.goal.checks, edited.goal.budget.turns, clock_time(edited.due)) == (("make",), 3, "09:05")
    assert (edited.objective, edited.when, edited.skip_missed) == (HERE.objective, "true", True)
    edited = edit(store, cron="@hourly", when="")
    assert (edited.every, edited.when, clock_time(edited.due)) == (None, None, "10:00")
    for wrong in [{"cron": ""}, {"cron": "@daily", "every": 60}, {"zone": "Mars"}, {"objective": " "}]:
        with pytest.raises(Invalid):
            edit(store, **wrong)

    clock.now = edited.due
    assert store.write(firings.take_due, join(store)) == []
    assert store.read(goals.list_goals).items[0].checks == ("make",)


def test_the_answer_to_a_command_that_was_edited_or_paused_meanwhile_starts_nothing(store, clock):
    add(store, every=600, when="true")
    runner = join(store)
    clock.advance(600)
    [old] = store.write(firings.take_due, runner)
    edit(store, when="false")
    [new] = store.write(firings.take_due, runner)
    store.write(firings.report, old, "met", "")
    store.write(schedules.pause_schedule, OWNER, "s1")
    store.write(firings.report, new, "met", "")
    assert started(store) == 0


def test_a_paused_schedule_runs_only_by_hand_and_nothing_catches_up(store, clock):
    add(store, every=600, when="false")
    runner = join(store)
    assert store.write(schedules.pause_schedule, OWNER, "s1").next == []
    clock.advance(6100)
    assert (store.read(firings.seconds_to_next, runner), store.write(firings.take_due, runner)) == (None, [])

    assert store.write(firings.run_now, OWNER, "s1").id == "g1"
    with pytest.raises(Conflict, match="g1, has not ended"):
        store.write(firings.run_now, OWNER, "s1")
    store.write(schedules.resume_schedule, OWNER, "s1")
    assert (store.read(firings.seconds_to_next, runner), results(store)) == (500, ["by_hand"])


@pytest.mark.parametrize("ending", [schedules.pause_schedule, schedules.remove_schedule])
def test_what_a_schedule_told_the_owner_ends_with_it(store, clock, ending):
    add(store, every=600)
    store.write(goals.pause_goal, OWNER, store.write(firings.run_now, OWNER, "s1").id)
    clock.advance(600)
    store.write(firings.take_due, join(store))
    assert len(needs(store)) == 1
    store.write(ending, OWNER, "s1")
    assert needs(store) == []


def test_a_schedule_that_outlived_its_workspace_can_not_be_revived(store):
    add_shop(store, "laptop")
    add(store, ANYWHERE, every=600)
    store.write(removal.remove_workspace, OWNER, "shop")
    add_shop(store, "laptop")
    for operation in (firings.run_now, schedules.resume_schedule):
        with pytest.raises(Conflict, match="shop was removed"):
            store.write(operation, OWNER, "s1")
    with pytest.raises(Conflict, match="shop was removed"):
        edit(store, every=60)
