"""A write whose answer was lost."""

from types import SimpleNamespace

import pytest

from longwatch.github.api.errors import GitHubError
from longwatch.github.api.refusals import outage
from longwatch.github.site import Site
from longwatch.github.writes import Writes
from longwatch.settings import load_settings


async def test_a_comment_that_arrives_late_is_waited_for_even_by_the_next_process(home):
    home.config.write_text("[github]\npoll_seconds = 0.1\nsettle_seconds = 60\n")
    site, late = Site(home, None, load_settings(home)), SimpleNamespace(body="the answer")
    looks = [[], [late]]

    async def read():
        return looks.pop(0)

    with pytest.raises(GitHubError), Writes(site, "thread").sending(late.body):
        raise outage("HTTP 502", written=True)

    assert await Writes(site, "thread").settled(read) == [late]
    assert not Writes(site, "thread").in_doubt
