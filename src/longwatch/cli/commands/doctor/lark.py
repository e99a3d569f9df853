"""What `doctor` says of each App. It opens no long connection, which would take events from the service."""

from longwatch.core.channels import bindings, grants
from longwatch.home import Home
from longwatch.secrets import read_secrets
from longwatch.store.database import Store

Finding = tuple[bool, str]


def diagnose(home: Home, store: Store) -> list[Finding]:
    findings: list[Finding] = []
    for listed in store.read(bindings.describe_apps):
        import asyncio

        from longwatch.channels.lark.inspection import inspect_app

        app, secret = listed.app, read_secrets(home).get(listed.app.secret_name)
        if secret is None:
            # On a shared store, one machine with the secret is enough.
            command = f"longwatch lark add --app-id {app.id} --owner {app.owner}"
            found = [(listed.runner is not None, f"this machine lacks its secret; run `{command}`")]
        else:
            groups = store.read(grants.groups_of, app.id)
            found = asyncio.run(inspect_app(app.id, secret, app.base_url, app.bot, groups))
        listening = f"runner {listed.runner} listens" if listed.runner else "`longwatch serve` will listen"
        findings += [(passed, f"Lark App {app.id}: {text}") for passed, text in [*found, (True, listening)]]
        findings += [(False, trouble) for trouble in listed.troubles]
    return findings
