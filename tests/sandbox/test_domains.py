"""An allowed name is reached by ordinary tools, and opens nothing else."""

import os
from ipaddress import ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longwatch.core.base.domains import opened_for, require_domain
from longwatch.errors import Invalid
from longwatch.sandbox.network.addresses import is_closed
from longwatch.secrets import write_secret
from tests.support.networks import FAR, packages
from tests.support.repositories import git, repository

OWN = {ip_address("192.0.2.1"), ip_address("2001:db8::1")}
CLOUDS = "100.100.100.200 fd00:ec2::254"  # premerge: allow published addresses
CLOSED = f"""
    127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 192.0.2.1 169.254.169.254 {CLOUDS} 168.63.129.16 224.0.0.1
    255.255.255.255 :: ::1 2001:db8::1 fe80::1 ff02::1 ::127.0.0.1 2002:7f00:1::
"""
NO_DOMAINS = """
    * *.test a.*.test https://a.test a.test/path a.test:0 a.test:70000 a.test: a..test -a.test
    localhost app.localhost 127.0.0.1 127.1 0x7f000001 2130706433 [::1] bücher.test \u212a.test
"""


def test_pip_npm_git_and_curl_work_as_they_are(world, confined, tmp_path, monkeypatch):
    tls, trusted = world.certify("registry.test")
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"):
        monkeypatch.setenv(name, str(trusted))
    world.site(world.far, 443, files=packages("https://registry.test"), tls=tls)
    source = repository(tmp_path / "source", {"README": "hello from git\n"})
    git(source, "update-server-info")
    files = {f"/{p.relative_to(source)}": p.read_bytes() for p in source.glob(".git/**/*") if p.is_file()}
    world.site(
        world.far, 8080, files=files | {"/.git/info/refs?service=git-upload-pack": files["/.git/info/refs"]}
    )

    result = world.run(
        """set -e
        python -m pip install -q --disable-pip-version-check -t lib -i https://registry.test/simple greeting
        PYTHONPATH=lib python -c 'import greeting; print(greeting.WORD)'
        npm install --silent --no-audit --prefix . --registry https://registry.test greeting
        node -p 'require("greeting")'
        git clone -q http://registry.test:8080/.git $TMPDIR/clone; cat $TMPDIR/clone/README
        head -c 3000000 /dev/urandom > big
        curl -fsS --data-binary @big http://registry.test:8080/echo | cmp big -
        curl -fsS --data-binary @big https://REGISTRY.test/echo | cmp big -
        """,
        confined(domains=("registry.test",)),
    )

    assert result.passed, result.output
    assert result.output.endswith("hello from pip\nhello from npm\nhello from git\n")


def test_nothing_else_is_reached_and_the_command_is_told_why(world, confined, home):
    local, mail, web, database = (
        world.site(machine, port)
        for machine, port in ((world.near, 8080), (world.far, 25), (world.far, 8080), (world.far, 5432))
    )
    write_secret(home, "database_url", "postgresql://other.test/longwatch")
    own = ("loop.test", "self.test", "both.test", "mapped.test", "zero.test")
    answers = {
        "registry.test:8080/open": "you asked for /open",
        "files.cdn.test:8080/open": "you asked for /open",
        "cdn.test:8080": "cdn.test:8080 is not an allowed domain",
        "other.test": "other.test is not an allowed domain",
        "registry.test:25": "registry.test:25 is not an allowed domain",
        "registry.test:5432": "longwatch's store",
        "registry.test:8081": "can't reach registry.test:8081 (Connection refused)",
        f"{FAR}:8080": "not an IP address",
        "--noproxy '' 127.0.0.1:8080": "not an IP address",
        "--noproxy '*' registry.test:8080": "Couldn't connect",
        **{f"{name}:8080": f"{name} leads to this machine" for name in own},
    }
    script = "".join(f"curl -sS {target}; " for target in answers)
    tunnels = "curl -psS loop.test:8080; curl -psS other.test:8080"

    result = world.run(script + tunnels, confined(domains=("registry.test", "*.cdn.test", *own)))

    *lines, to_loopback, to_other = result.output.splitlines()
    for line, expected in zip(lines, answers.values(), strict=True):
        assert expected in line
    assert "403" in to_loopback and "403" in to_other
    assert (local.heard, mail.heard, database.heard, len(web.heard)) == ([], [], [], 2)
    assert "--allow-domain cdn.test:8080 --allow-domain other.test " in result.hint


def test_a_bare_name_carries_only_the_web_and_a_name_with_a_port_carries_anything(world, confined):
    world.site(world.far, 8080)
    world.site(world.far, 25)
    talk = (
        "talk() { exec 3<>/dev/tcp/127.0.0.1/${HTTPS_PROXY##*:}; "
        r"printf 'CONNECT %s HTTP/1.1\r\nHost: x\r\n\r\nhello there, server\r\n\r\n' $1 >&3; "
        "echo $1 $(grep -c 'Error code: 400' <&3); }; talk registry.test:8080; talk other.test:25; false"
    )
    (confinement := confined(domains=("registry.test", "other.test:25"))).folder.joinpath("talk").write_text(
        talk
    )

    result = world.run("bash talk", confinement)

    assert result.output == "registry.test:8080 0\nother.test:25 1\n"
    assert result.hint.endswith("--allow-domain registry.test:8080")


def test_the_owners_proxy_is_used_for_allowed_names_only_and_its_password_stays_outside(world, confined):
    upstream, direct = world.site(world.near, 3128), world.site(world.far, 80)
    url = "http://olive:s%40cret@127.0.0.1:3128"  # premerge: allow a made-up login
    os.environ.update(http_proxy=url, HTTPS_PROXY=url, NO_PROXY="cdn.test")
    script = (
        "curl -s registry.test/a other.test/b loop.test/c cdn.test/d inner.test/e; "
        "curl -ps registry.test/f; env | grep -c olive"
    )

    result = world.run(script, confined(domains=("registry.test", "loop.test", "cdn.test", "inner.test")))

    assert result.output.endswith("you asked for http://inner.test/e\nyou asked for /f\n0\n")
    assert [head.split(" HTTP")[0] for head in upstream.heard] == [
        "GET http://registry.test/a",
        "GET http://inner.test/e",  # which only the proxy can resolve
        "CONNECT registry.test:80",
        "GET /f",
    ]
    assert ["Basic b2xpdmU6c0BjcmV0" in head for head in upstream.heard] == [True, True, True, False]
    assert len(direct.heard) == 1 and "Basic" not in direct.heard[0]


def test_with_no_grant_the_hint_names_the_domain(world, confined):
    result = world.run("curl -sS https://unknown.test/", confined())
    assert "--allow-domain unknown.test," in result.hint


@pytest.mark.parametrize("address", CLOSED.split())
def test_this_machine_its_link_and_metadata_services_are_closed(address):
    assert is_closed(ip_address(address), OWN)


@pytest.mark.parametrize(
    "address",
    ["192.0.2.2", "10.1.2.3", "198.18.0.7", "2001:db8::2", "fd12::1"],  # premerge: allow sample addresses
)
def test_other_machines_are_open_also_on_a_private_network(address):
    assert not is_closed(ip_address(address), OWN)


@given(st.ip_addresses(v=4) | st.sampled_from(["127.0.0.1", "192.0.2.1", "169.254.1.1"]).map(ip_address))
def test_an_address_is_judged_the_same_in_its_ipv6_forms(address):
    for prefix in ("::ffff:", "64:ff9b::"):
        assert is_closed(ip_address(f"{prefix}{address}"), OWN) == is_closed(address, OWN)


@pytest.mark.parametrize("typed", [*NO_DOMAINS.split(), "", "a.test\nb.test", "a b.test"])
def test_what_is_no_domain_is_refused(typed):
    with pytest.raises(Invalid):
        require_domain(typed)


def test_a_rule_covers_its_name_alone():
    rules = [require_domain(typed) for typed in (" Registry.Test. ", "*.cdn.test", "git.test:022")]
    assert rules == ["registry.test", "*.cdn.test", "git.test:22"]
    for name in ("a.registry.test", "myregistry.test", "registry.test.other.test", "cdn.test", "acdn.test"):
        assert opened_for(rules, name, 443) is None
    assert [opened_for(rules, "git.test", port) for port in (22, 443)] == ["anything", None]
    assert [opened_for(rules, "a.b.cdn.test", port) for port in (22, 443)] == [None, "web"]
