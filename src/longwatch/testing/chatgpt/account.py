"""One made-up ChatGPT account: its tokens, and the requests that Codex makes about them."""

import asyncio
import base64
import json
import secrets
import threading
import time
from datetime import UTC, datetime
from pathlib import Path

from aiohttp import web

from longwatch.testing.model.wire import Json

WORKSPACE = "00000000-0000-4000-8000-000000000001"


class Account:
    def __init__(self, auth_file: Path) -> None:
        self.auth_file = auth_file
        self.plan = "pro"  # of the logins that follow
        self.refreshes = 0  # those that were granted
        self.refresh_status = 200  # any other is how refreshes fail, while the rest of the service works
        self.answering = threading.Event()  # while this is clear, a granted refresh is not yet answered
        self.answering.set()
        self._access_tokens: set[str] = set()
        self._refresh_token: str | None = None

    def log_in(self, lifetime: float = 86_400) -> None:
        """Store a login as `codex login` would. Codex refreshes it once `lifetime` is nearly over."""
        tokens = self._issue(lifetime) | {"account_id": WORKSPACE}
        stored = {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": datetime.now(UTC).isoformat()}
        self.auth_file.write_text(json.dumps(stored))

    def expire(self) -> None:
        """Refuse the access tokens, so that Codex has to refresh."""
        self._access_tokens.clear()

    def revoke(self) -> None:
        """Refuse every token, as after a log-out on all devices."""
        self.expire()
        self._refresh_token = None

    def accepts(self, request: web.Request) -> bool:
        return request.headers.get("authorization", "").removeprefix("Bearer ") in self._access_tokens

    async def refresh(self, request: web.Request) -> web.Response:
        """Trade a refresh token for new tokens. It works once, so a lost answer is a lost login."""
        if self.refresh_status != 200:
            return web.Response(status=self.refresh_status)
        offered = (await request.json()).get("refresh_token")
        if not self._refresh_token or offered != self._refresh_token:
            code = "refresh_token_reused" if self._refresh_token else "refresh_token_invalidated"
            return web.json_response({"error": {"code": code, "message": code}}, status=401)
        tokens = self._issue(86_400)
        self.refreshes += 1
        while not self.answering.is_set():
            await asyncio.sleep(0.01)
        return web.json_response(tokens)

    async def routing(self, request: web.Request) -> web.Response:
        """Where the workspace's requests go. Codex asks this before it answers `account/read`."""
        workspace = {
            "id": WORKSPACE,
            "structure": "personal",
            "workspace_backend_origin": "NO_CONSTRAINT",
            "account_routing_override": "NO_CONSTRAINT",
        }
        return web.json_response({"accounts": [workspace], "default_account_id": WORKSPACE})

    def _issue(self, lifetime: float) -> dict[str, str]:
        plan = {"chatgpt_account_id": WORKSPACE, "chatgpt_user_id": "user-1", "chatgpt_plan_type": self.plan}
        claims = {
            "email": "owner@example.com",
            "exp": int(time.time() + lifetime),
            "https://api.openai.com/auth": plan,
        }
        access = _unsigned_token(claims)
        self._access_tokens.add(access)
        self._refresh_token = f"made-up-{secrets.token_hex(8)}"
        return {"id_token": access, "access_token": access, "refresh_token": self._refresh_token}


def _unsigned_token(claims: Json) -> str:
    """A JSON Web Token. Codex reads its claims, and leaves the signature to the service."""
    parts = (b'{"alg":"none"}', json.dumps(claims).encode(), secrets.token_bytes(8))
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)
