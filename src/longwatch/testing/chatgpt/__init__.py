"""A stand-in for a ChatGPT login, on loopback, with a scripted model behind it.

with ScriptedModel([Say("Hello.")]) as model, ChatGPT(model, folder) as chatgpt:
    subprocess.run(["longwatch", "chat", "Say hello"], env=os.environ | chatgpt.env)

It follows what Codex's source expects of the service, and has never been compared with the service itself.
"""

from longwatch.testing.chatgpt.service import ChatGPT

__all__ = ["ChatGPT"]
