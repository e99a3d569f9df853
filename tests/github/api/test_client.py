import asyncio
import os

import pytest

from longwatch.github.api.cache import Cache, Page
from longwatch.github.api.client import GitHub
from longwatch.github.api.errors import GitHubError, Kind
from longwatch.github.api.models import BODY_LIMIT
from longwatch.testing.github import Reply
from tests.support.github import witnessed_hub

SHOP = "owner/shop"


def connect(hub, token=None, **options):
    env = hub.env(token) if token else os.environ
    return GitHub.at(hub.host, env, **{"write_gap": 0, "clock": hub.now} | options)


@pytest.fixture
async def client(hub, hub_repo):
    async with connect(hub) as client:
        yield client


@pytest.fixture
def issue(hub_repo):
    return hub_repo.open_issue("reporter", "Totals are wrong", "They are.")


async def refused(call, kind, words=""):
    with pytest.raises(GitHubError) as caught:
        await call
    assert caught.value.kind is kind and words in str(caught.value)
    return caught.value


async def test_an_issue_shows_who_labelled_it_and_when_it_was_edited(hub, hub_repo, issue, client):
    hub_repo.label("owner", issue, "to do")
    assert (await client.issue_text(SHOP, 1)).edited_at is None
    hub.skip(5)
    hub_repo.edit("reporter", issue, title="Other", body="Something else")
    hub_repo.comment(None, issue, "Me too")
    hub_repo.comment("ci[bot]", issue, "Seen")

    labelled, renamed = await client.issue_events(SHOP, 1)
    assert (labelled.event, labelled.actor.login, labelled.label.name) == ("labeled", "owner", "to do")
    assert renamed.event == "renamed"
    text = await client.issue_text(SHOP, 1)
    assert text.body == "Something else" and text.edited_at > labelled.created_at
    assert await client.issues(SHOP, "to do") == (await client.issue(SHOP, 1),)
    assert await client.issues(SHOP, "other") == ()
    ghost, bot = await client.issue_comments(SHOP, 1)
    assert (ghost.user, bot.user.type, bot.number) == (None, "Bot", 1)
    await refused(client.issue(SHOP, 9), Kind.NOT_FOUND, "issues/9")
    await refused(client.issue_text(SHOP, 9), Kind.NOT_FOUND)


async def test_a_pull_request_is_opened_once_found_again_reviewed_and_merged(hub_repo, client):
    sha = hub_repo.push("owner", "fix/a#1", {"README.md": "A shop\nOpen\n"})
    asked = {"head": "fix/a#1", "base": "main", "title": "Open", "body": "图"}
    await client.create_pull(SHOP, **asked)
    await refused(client.create_pull(SHOP, **asked), Kind.INVALID, "already exists")

    assert (await client.branch(SHOP, "fix/a#1")).sha == sha
    assert [each.head.sha for each in await client.pulls(SHOP, "fix/a#1")] == [sha]
    assert await client.pulls(SHOP, "other") == ()
    assert [(await client.pull(SHOP, 1)).mergeable for _ in range(2)] == [None, True]
    edited = await client.edit_pull(SHOP, 1, title="Opened")
    assert (edited.title, edited.body) == ("Opened", "图") and (await client.issue(SHOP, 1)).is_pull

    hub_repo.review("owner", hub_repo.pulls[0], "Nearly", comments=[("README.md", 2, "When?")])
    (review,), (top,) = await client.reviews(SHOP, 1), await client.review_comments(SHOP, 1)
    assert (top.pull_request_review_id, top.line) == (review.id, 2) and top.diff_hunk.endswith("+Open")
    reply = await client.reply(SHOP, 1, top.thread, "Daily")
    assert reply.thread == top.id and await client.latest_review_comments(SHOP) == (reply, top)

    hub_repo.merge("owner", hub_repo.pulls[0], delete_branch=True)
    assert (await client.pull(SHOP, 1)).merged and await client.pulls(SHOP) == ()
    await refused(client.branch(SHOP, "fix/a#1"), Kind.NOT_FOUND)


async def test_permission_is_read_afresh(hub_repo, client):
    for role, permission in {"maintain": "write", "triage": "read", "none": "read"}.items():
        hub_repo.grant("member", role)
        assert await client.permission(SHOP, "member") == permission
    assert await client.permission(SHOP, "Copilot") == "none"
    await refused(client.permission("owner/gone", "member"), Kind.NOT_FOUND)


async def test_an_unchanged_list_of_many_pages_is_free_and_is_the_same_object(hub, hub_repo, issue, client):
    hub.behaviour.page_size = 2
    made = [hub_repo.comment("owner", issue, f"Note {n}") for n in range(5)]
    whole, latest = await client.issue_comments(SHOP, 1), await client.latest_comments(SHOP)
    spent = hub.spent

    assert [each.id for each in whole] == [each.id for each in made] and latest == whole[:2:-1]
    assert await client.issue_comments(SHOP, 1) is whole and await client.latest_comments(SHOP) is latest
    assert hub.spent == spent and [call.status for call in hub.calls[-4:]] == [304] * 4

    hub.skip(5)
    await client.edit_comment(SHOP, made[2].id, "Changed")
    assert (await client.issue_comments(SHOP, 1))[2] == (await client.latest_comments(SHOP))[0] != whole[2]


async def test_a_change_to_nothing_that_is_read_gives_the_same_object(hub, hub_repo, client):
    repository = await client.repository(SHOP)
    hub_repo.pushed += 1

    assert await client.repository(SHOP) is repository and hub.calls[-1].status == 200


async def test_what_follows_a_full_page_is_seen_though_that_pages_etag_stays(hub, hub_repo, issue):
    hub.behaviour.etag_covers_link = False
    async with connect(hub, page_size=2) as client:
        for count in range(1, 6):
            hub_repo.comment("owner", issue, "More")
            assert len(await client.issue_comments(SHOP, 1)) == count


async def test_a_deletion_between_two_pages_hides_nothing_else(hub, hub_repo, issue, client):
    hub.behaviour.page_size = 2
    first, *others = (hub_repo.comment("owner", issue, "Note") for _ in range(4))
    hub.after("issue_comments", lambda _: hub_repo.delete_comment(first))

    assert [each.id for each in await client.issue_comments(SHOP, 1)] == [each.id for each in others]


def test_the_cache_forgets_what_was_used_longest_ago():
    cache = Cache(limit=25_000)
    for key in "abc":
        cache.keep(key, Page(key * 10_000))
        cache.get("a")

    assert [key for key in "abc" if cache.get(key)] == ["a", "c"]


async def test_no_call_is_made_until_the_primary_limit_resets_by_githubs_clock(hub, hub_repo):
    async with connect(hub, clock=lambda: hub.now() - 86_400) as client:
        for left in (0, 1):
            hub.exhaust(600, left=left)
            if left:
                await client.viewer()
            error = await refused(client.viewer(), Kind.RETRY, "rate limit")
            await refused(client.repository(SHOP), Kind.RETRY)
            assert 500 < error.wait <= 600
            hub.skip(601)
            assert (await client.viewer()).login == "owner"
    assert [call.status for call in hub.calls] == [403, 200, 200, 200]


async def test_a_secondary_limit_is_kept_and_grows_if_it_states_no_time(hub, issue, client):
    for stated, status, wait in ((None, 403, 60), (None, 429, 120), (7, 403, 7)):
        hub.limit("create_comment", stated, status=status)
        error = await refused(client.create_comment(SHOP, 1, "Hello"), Kind.RETRY, "rate limit")
        await refused(client.issue(SHOP, 1), Kind.RETRY)
        assert round(error.wait) in range(wait - 5, wait + 1)
        hub.skip(wait)

    await client.create_comment(SHOP, 1, "Hello")
    assert len(hub.calls) == 4 and len(issue.comments) == 1


async def test_graphqls_own_way_to_report_a_limit_is_one(hub, issue, client):
    hub.exhaust(600)
    assert (await refused(client.issue_text(SHOP, 1), Kind.RETRY)).wait > 500


async def test_a_revoked_token_is_named_never_shown_and_looked_up_again(hub, hub_token, client):
    assert (await client.viewer()).scopes == {"repo", "workflow"}
    hub.answer("viewer", Reply(400, {"message": f"Bad header {hub_token}"}))
    assert hub_token not in repr(await refused(client.viewer(), Kind.INVALID, "Bad header"))
    hub.revoke(hub_token)
    await refused(client.viewer(), Kind.UNAUTHORISED, "revoked")

    os.environ["GH_TOKEN"] = hub.add_token("owner", permissions={})
    assert (await client.viewer()).scopes is None


async def test_a_missing_permission_or_scope_is_named(hub, hub_repo, issue):
    async with connect(hub, hub.add_token("owner", permissions={"issues": "read"})) as client:
        await refused(client.create_comment(SHOP, 1, "Hello"), Kind.FORBIDDEN, "issues=write")
        hub_repo.private = True
        assert (await refused(client.check_runs(SHOP, "main"), Kind.FORBIDDEN)).needs == "checks=read"
    async with connect(hub, hub.add_token("owner", ["gist"])) as client:
        assert (await refused(client.repository(SHOP), Kind.FORBIDDEN)).needs == "repo"
    async with connect(hub) as client:
        hub_repo.archived = True
        assert not (await refused(client.create_comment(SHOP, 1, "Hi"), Kind.FORBIDDEN, "archived")).needs


async def test_a_renamed_repository_is_followed_for_reads_and_writes(hub, hub_repo, issue, client):
    before = await client.repository(SHOP)
    hub_repo.rename("owner/store")

    after = await client.repository(SHOP)
    assert (after.id, after.full_name) == (before.id, "owner/store")
    assert (await client.create_comment(SHOP, 1, "Hello"),) == await client.issue_comments(SHOP, 1)
    assert [call.status for call in hub.calls_to("create_comment")] == [307, 201]


async def test_a_redirect_or_a_link_to_another_origin_is_not_followed(hub, client):
    with witnessed_hub() as other:
        hub.answer("viewer", Reply(301, headers={"Location": f"{other.url}/user"}))
        hub.answer("pulls", Reply(200, [], {"Link": f'<{other.url}/user>; rel="next"'}))
        await refused(client.viewer(), Kind.INVALID, "another address")
        await refused(client.pulls(SHOP), Kind.INVALID, "another address")
        assert not other.calls


async def test_a_write_with_no_clear_answer_is_unknown_and_is_never_repeated(hub, issue, client):
    hub.lose("create_comment")
    hub.fail("create_comment", done=True)
    await refused(client.create_comment(SHOP, 1, "Lost"), Kind.UNKNOWN, "may have been done")
    await refused(client.create_comment(SHOP, 1, "Failed late"), Kind.UNKNOWN, "502")
    hub.fail("create_comment")
    await refused(client.create_comment(SHOP, 1, "Failed early"), Kind.UNKNOWN)
    hub.answer("create_comment", Reply(201, b"<html>"))
    await refused(client.create_comment(SHOP, 1, "Garbled"), Kind.UNKNOWN)

    assert [call.body["body"] for call in hub.writes[:2]] == [each.body for each in issue.comments]
    assert len(hub.calls) == 4 and len(issue.comments) == 2


async def test_a_read_that_hangs_and_a_write_that_never_left_may_be_tried_again(hub, issue):
    hub.hang("*", times=None)
    async with connect(hub, timeout=0.2) as client:
        await refused(client.issue(SHOP, 1), Kind.RETRY, "did not answer")
    with witnessed_hub() as gone:
        token = gone.add_token("owner")
    async with connect(gone, token) as client:
        await refused(client.create_comment(SHOP, 1, "Hello"), Kind.RETRY, "did not answer")


async def test_an_oversized_body_is_refused_with_githubs_reason(issue, client):
    await client.create_comment(SHOP, 1, "图" * BODY_LIMIT)
    await refused(client.create_comment(SHOP, 1, "x" * (BODY_LIMIT + 1)), Kind.INVALID, "maximum is 65536")
    assert len(issue.comments) == 1


async def test_a_write_waits_its_gap_while_reads_go_on(hub, issue):
    async with connect(hub, write_gap=3600) as client:
        await client.create_comment(SHOP, 1, "First")
        second = asyncio.ensure_future(client.create_comment(SHOP, 1, "Second"))
        for _ in range(2):
            assert len(await client.issue_comments(SHOP, 1)) == 1
        assert second.cancel()
        await asyncio.wait([second])


async def test_ci_is_read_both_ways_and_a_logs_end_comes_without_the_token(hub, hub_repo, client):
    sha = hub_repo.heads["main"]
    assert await client.check_runs(SHOP, sha) == await client.statuses(SHOP, sha) == ()
    hub.behaviour.page_size = 1
    hub_repo.check(sha, "test", "failure", "图 noise\n" * 5000 + "FAILED total")
    hub_repo.check(sha, "lint", None, title="Linting", actions=False)
    hub_repo.status(sha, "deploy", "error", "No room")

    test, lint = await client.check_runs(SHOP, sha)
    assert (test.is_job, lint.is_job, lint.status, lint.output.title) == (
        True,
        False,
        "in_progress",
        "Linting",
    )
    assert [each.description for each in await client.statuses(SHOP, sha)] == ["No room"]
    (run,) = await client.workflow_runs(SHOP, sha)
    assert [(job.id, job.conclusion) for job in await client.jobs(SHOP, run.id)] == [(test.id, "failure")]

    hub_repo.rename("owner/store")
    log = await client.job_log(SHOP, test.id, 100)
    assert [line.split(" ", 1)[1] for line in log.splitlines()] == ["图 noise", "图 noise", "FAILED total"]
    assert "Authorization" not in hub.calls_to("log")[0].headers


async def test_an_enterprise_server_is_reached_under_its_prefix():
    with witnessed_hub(enterprise=True) as hub:
        hub.add_repo(SHOP, {"a": "a"}, private=True).open_issue("owner", "Totals")
        async with connect(hub, hub.add_token("owner")) as client:
            assert (await client.issue(SHOP, 1)).title == (await client.issue_text(SHOP, 1)).title == "Totals"
        assert [call.url for call in hub.calls] == [
            f"{hub.url}/api/v3/repos/{SHOP}/issues/1",
            f"{hub.url}/api/graphql",
        ]
