"""An ACP agent that does what OpenCode can't be made to. The prompt's last word says what."""

import json
import sys


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, **fields):
    send(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": kind, **fields}})


def say(text, **fields):
    update("agent_message_chunk", content={"type": "text", "text": text}, **fields)


def ask(method, **params):
    send(id="question", method=method, params={"sessionId": "s", **params})
    reply = json.loads(input())
    say(json.dumps(reply.get("result") or reply["error"]["code"]))


def play(text):
    match text.split()[-1]:
        case "large":
            update("tool_call", toolCallId="c", status="completed", title="cat", rawOutput="x" * 20_000_000)
            say("Read it.")
        case "hang":
            input()
        case "nonsense":
            while True:
                print("<html>", flush=True)
        case "loop":
            for count in range(10**6):
                say("Summary.", messageId=str(count))
        case "crash":
            sys.exit("out of cheese")
        case "ask":
            field = {
                "type": "string",
                "oneOf": [{"const": "t", "title": "Tabs"}, {"const": "s", "title": "Spaces"}],
            }
            ask(
                "elicitation/create",
                mode="form",
                message="Which?",
                requestedSchema={"properties": {"style": field}},
            )
        case "file":
            ask("fs/read_text_file", path=__file__)
        case _:
            say(text)


if __name__ == "__main__":
    print("Welcome to a banner that is not JSON.")
    for line in sys.stdin:
        request = json.loads(line)
        if request["method"] == "session/load":
            say("Replayed history.")
        elif request["method"] == "session/prompt":
            play(request["params"]["prompt"][0]["text"])
        result = {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}, "sessionId": "s"}
        send(id=request["id"], result=result | {"stopReason": "end_turn"})
