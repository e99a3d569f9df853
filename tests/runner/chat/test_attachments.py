"""An attachment that can't reach the agent is named to its sender."""


def test_a_file_that_was_uploaded_on_another_machine_is_named(chats, model):
    chats.serve()

    turn = chats.ended(chats.send(chats.start(), "sum column B", attachments=["/elsewhere/data.csv"]))

    assert [remark.message.split()[0] for remark in turn.remarks] == ["data.csv"]
    assert "data.csv" not in model.requests[0].prompt
