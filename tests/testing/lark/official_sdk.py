"""Uses the simulator through Lark's own SDK, and prints what the SDK made of each answer.

A program of its own, because the SDK takes over the event loop when it is imported.
"""

import io
import json
import sys

import lark_oapi as sdk
from lark_oapi.api.im import v1 as im
from lark_oapi.event.callback.model.p2_card_action_trigger import P2CardActionTriggerResponse

domain, app_id, secret = sys.argv[1:]
client = sdk.Client.builder().app_id(app_id).app_secret(secret).domain(domain).build()
api = client.im.v1


def build(kind, **fields):
    builder = kind.builder()
    for name, value in fields.items():
        getattr(builder, name)(value)
    return builder.build()


def report(**facts):
    print("FACTS", json.dumps(facts), flush=True)


def on_message(push):
    message = push.event.message
    if message.message_type != "text":
        raise RuntimeError("this event is to be pushed again")
    asked = message.message_id
    button = {
        "tag": "button",
        "text": {"tag": "plain_text", "content": "Stop"},
        "behaviors": [{"type": "callback", "value": {"stop": "t1"}}],
    }
    card = json.dumps({"schema": "2.0", "config": {"update_multi": True}, "body": {"elements": [button]}})

    def reply(type, content):
        body = build(
            im.ReplyMessageRequestBody, msg_type=type, content=content, reply_in_thread=True, uuid=type
        )
        return api.message.reply(build(im.ReplyMessageRequest, message_id=asked, request_body=body))

    def edit(id):
        body = build(im.UpdateMessageRequestBody, msg_type="text", content='{"text":"edited"}')
        return api.message.update(build(im.UpdateMessageRequest, message_id=id, request_body=body)).code

    shown, again = reply("interactive", card).data, reply("interactive", card).data
    patch = build(im.PatchMessageRequestBody, content=card)
    emoji = build(im.CreateMessageReactionRequestBody, reaction_type=build(im.Emoji, emoji_type="OnIt"))
    api.message_reaction.create(build(im.CreateMessageReactionRequest, message_id=asked, request_body=emoji))
    upload = build(im.CreateFileRequestBody, file_type="stream", file_name="a.txt", file=io.BytesIO(b"bytes"))
    key = api.file.create(build(im.CreateFileRequest, request_body=upload)).data.file_key
    file = reply("file", json.dumps({"file_key": key})).data.message_id
    fetch = build(im.GetMessageResourceRequest, message_id=file, file_key=key, type="file")
    sender = push.event.sender.sender_id.open_id
    dm = build(im.CreateMessageRequestBody, receive_id=sender, msg_type="text", content='{"text":"hi"}')
    sent = api.message.create(build(im.CreateMessageRequest, receive_id_type="open_id", request_body=dm)).data
    thread = build(im.ListMessageRequest, container_id_type="thread", container_id=message.thread_id)
    [read] = api.message.get(build(im.GetMessageRequest, message_id=asked)).data.items
    report(
        senders=[sender, read.sender.id],
        mentions=[message.mentions[0].id.open_id, read.mentions[0].id],
        same_content=read.body.content == message.content,
        deduplicated=shown.message_id == again.message_id,
        patched=api.message.patch(
            build(im.PatchMessageRequest, message_id=shown.message_id, request_body=patch)
        ).code,
        edits=[edit(sent.message_id), edit(sent.message_id)],
        downloaded=api.message_resource.get(fetch).file.read().decode(),
        thread=[item.msg_type for item in api.message.list(thread).data.items],
        groups=[chat.name for chat in api.chat.list(build(im.ListChatRequest)).data.items],
        mode=api.chat.get(build(im.GetChatRequest, chat_id=message.chat_id)).data.chat_mode,
    )


def on_press(push):
    report(pressed=[push.event.operator.open_id, push.event.action.value, push.event.context.open_message_id])
    return P2CardActionTriggerResponse({"toast": {"type": "success", "content": "Stopped"}})


registered = sdk.register_app(
    lambda code: print("LINK", code["url"], flush=True),
    domain=f"{domain}/feishu",
    lark_domain=f"{domain}/lark",
    addons={"scopes": {"tenant": ["im:message.group_msg"]}},
)
report(registered=registered["client_id"])
handler = (
    sdk.EventDispatcherHandler.builder("", "")
    .register_p2_im_message_receive_v1(on_message)
    .register_p2_im_message_recalled_v1(lambda push: report(recalled=push.event.message_id))
    .register_p2_card_action_trigger(on_press)
    .build()
)
sdk.ws.Client(app_id, secret, event_handler=handler, domain=domain, auto_reconnect=False).start()
