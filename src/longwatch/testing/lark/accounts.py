"""Tokens, an App's description of itself, and registration by QR code."""

import base64
import gzip
import json
from dataclasses import dataclass
from urllib.parse import parse_qs, urlsplit

from longwatch.testing.lark.faults import Call, Refusal
from longwatch.testing.lark.world import PRESET_EVENTS, PRESET_SCOPES, App, Json, World

_CALLBACK = "card.action.trigger"


@dataclass
class _Scan:
    person: str
    brand: str
    app: App | None  # None: declined


class Accounts:
    def __init__(self, world: World) -> None:
        self._world = world
        self.tokens: dict[str, tuple[App, float]] = {}  # with the time that each expires
        self._scans: dict[str, _Scan | None] = {}  # by device code

    def authorise(self, call: Call) -> App:
        if not call.token:
            raise Refusal(99991661, "Missing access token for authorization.")
        app, expires = self.tokens.get(call.token, (None, 0))
        if not app or expires <= self._world.now():
            raise Refusal(99991663, "Invalid access token for authorization.")
        if not app.enabled:
            raise Refusal(99991662, "app is not enabled")
        return app

    def token(self, call: Call) -> Json:
        app = self._world.apps.get(call.body.get("app_id", ""))
        if not app:
            raise Refusal(10003, "invalid param", 200)
        if app.secret != call.body.get("app_secret") or not app.enabled:
            raise Refusal(10014, "app secret invalid" if app.enabled else "app unauthorized", 200)
        now = self._world.now()
        fresh = (token for token, (owner, end) in self.tokens.items() if owner is app and end - now >= 1800)
        token = next(fresh, None) or self._world.new_id("t")
        _, expires = self.tokens.setdefault(token, (app, now + self._world.behaviour.token_life))
        return {"code": 0, "msg": "ok", "tenant_access_token": token, "expire": round(expires - now)}

    def bot(self, call: Call) -> Json:
        app = self.authorise(call)
        bot = {"open_id": app.bot_id, "app_name": app.name, "activate_status": 2 if app.bot_active else 1}
        return {"code": 0, "msg": "ok", "bot": bot}

    def scopes(self, call: Call) -> Json:
        names = sorted(self.authorise(call).scopes)
        return success(
            scopes=[{"scope_name": name, "grant_status": 1, "scope_type": "tenant"} for name in names]
        )

    def application(self, call: Call) -> Json:
        app = require(self.authorise(call), "application:application:self_manage")
        callbacks = {
            "callback_type": app.callback_type,
            "subscribed_callbacks": sorted(app.events & {_CALLBACK}),
        }
        return success(app={"app_id": app.id, "app_name": app.name, "callback_info": callbacks})

    def versions(self, call: Call) -> Json:
        app = require(self.authorise(call), "application:application:self_manage")
        events = [{"event_type": event} for event in sorted(app.events - {_CALLBACK})]
        draft = {"app_id": app.id, "version": "1.0.1", "status": 4}
        live = {"app_id": app.id, "version": "1.0.0", "status": 1, "publish_time": "1767225600"}
        return success(items=[draft, live | {"event_infos": events}], has_more=False)

    def registration(self, call: Call) -> Json:
        action, brand = call.body.get("action"), call.path.get("brand", "feishu")
        if action == "init":
            return {"supported_auth_methods": ["client_secret"]}
        if action == "begin" and call.body.get("auth_method") == "client_secret":
            code = self._world.new_id("device")
            self._scans[code] = None
            link = f"http://127.0.0.1/page/launcher?user_code={code}"
            interval = self._world.behaviour.poll_interval
            return {
                "device_code": code,
                "verification_uri_complete": link,
                "interval": interval,
                "expires_in": 600,
            }
        if call.body.get("device_code") not in self._scans:
            return {"error": "expired_token"}
        scan = self._scans[call.body["device_code"]]
        if not scan:
            return {"error": "authorization_pending"}
        if not scan.app:
            return {"error": "access_denied"}
        if scan.brand != brand:
            return {"error": "authorization_pending", "user_info": {"tenant_brand": scan.brand}}
        user = {"open_id": scan.app.open_id(scan.person), "tenant_brand": brand}
        return {"client_id": scan.app.id, "client_secret": scan.app.secret, "user_info": user}

    def scan(self, link: str, person: str, brand: str, approve: bool) -> App | None:
        query = {name: values[0] for name, values in parse_qs(urlsplit(link).query).items()}
        app = self._world.add_app(set(PRESET_SCOPES), set(PRESET_EVENTS)) if approve else None
        if app and "addons" in query and self._world.behaviour.honours_addons:
            addons = json.loads(gzip.decompress(base64.urlsafe_b64decode(query["addons"] + "==")))
            app.scopes.update(addons.get("scopes", {}).get("tenant", ()))
            app.events.update(addons.get("events", {}).get("items", {}).get("tenant", ()))
        self._scans[query["user_code"]] = _Scan(person, brand, app)
        return app


def success(**data: object) -> Json:
    return {"code": 0, "msg": "success", "data": data}


def require(app: App, *any_of: str) -> App:
    if app.scopes.isdisjoint(any_of):
        raise Refusal(
            99991672, f"Access denied. One of the following scopes is required: [{', '.join(any_of)}]."
        )
    return app
