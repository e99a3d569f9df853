"""Every fixed text that Lark shows, in English and Chinese."""

from longwatch.core.channels.grants import App
from longwatch.settings import Settings

TEXTS = {
    "accepted": ("Got it.", "收到。"),
    "queued": ("Queued: it runs after the work ahead of it.", "已排队：前面的任务结束后开始。"),
    "not_steered": (
        "That could not join a running turn, so it is queued.",
        "无法加入正在进行的任务，已排队。",
    ),
    "steered": ("Passed to the running turn.", "已转给正在进行的任务。"),
    "steering": (
        "Offered to the running turn. If it can't join, it stays queued.",
        "正在转给当前任务；如果无法加入，将继续排队。",
    ),
    "queue_full": (
        "Not accepted: {limit} messages are waiting already. Send it later, or /stop.",
        "未接收：已有 {limit} 条消息在排队。请稍后再发，或发送 /stop。",
    ),
    "unsupported": (
        "I can't read this kind of message. Send text, an image or a file.",
        "暂不支持这类消息。请发送文字、图片或文件。",
    ),
    "refused": ("Not accepted: {why}", "未接收：{why}"),
    "empty": ("Finished, with nothing to add.", "已完成，没有更多内容。"),
    "failed": ("Failed: {why}", "失败：{why}"),
    "why_other": ("Something went wrong on longwatch's side.", "longwatch 这边出了问题。"),
    "why_budget": (
        "Today's token cap is spent. It starts again at 00:00 UTC, or when the owner raises it.",
        "今天的 token 额度已用完。UTC 零点重置，也可以由所有者提高。",
    ),
    "why_too_large": (
        "That is over the limit of 1 MB. Send it as a file.",
        "内容超过 1 MB 上限，请作为文件发送。",
    ),
    "why_timeout": ("The turn ran out of time. Ask for less at once.", "任务超时。请一次少提一些要求。"),
    "why_context_full": (
        "The conversation is too long for the model. Send /new.",
        "会话超出了模型的长度上限。请发送 /new。",
    ),
    "why_rate_limit": ("The model is busy. Try again in a moment.", "模型繁忙，请稍后再试。"),
    "why_usage_limit": (
        "The model's usage limit is reached. Try again later.",
        "模型用量已达上限，请稍后再试。",
    ),
    "why_model_unavailable": ("The model did not answer. Try again.", "模型没有响应，请重试。"),
    "why_host_crashed": ("The agent broke down. Try again.", "智能体异常退出，请重试。"),
    "why_host_missing": ("The agent is not installed.", "智能体尚未安装。"),
    "why_login": ("The agent is not logged in.", "智能体未登录。"),
    "why_provider": ("The model's provider is set up wrongly.", "模型提供方配置有误。"),
    "why_model": ("The chosen model can't be used.", "所选模型不可用。"),
    "why_sandbox": ("The agent's sandbox could not start.", "智能体的沙箱无法启动。"),
    "why_setup_failed": ("The workspace's set-up command failed.", "工作区的 setup 命令失败。"),
    "why_no_workspace": ("The workspace was removed.", "工作区已被移除。"),
    "why_no_folder": ("The workspace's folder is gone.", "工作区的目录已不存在。"),
    "why_no_repository": ("The workspace is not a git repository.", "工作区不是 git 仓库。"),
    "why_no_commits": ("The workspace has no commits.", "工作区还没有任何提交。"),
    "why_not_found": ("There is nothing with that id.", "没有这个编号。"),
    "why_settled": ("That has been settled already.", "这件事已经处理过了。"),
    "why_not_waiting": ("That message is no longer waiting.", "这条消息已不在排队。"),
    "owner_told": ("The owner has been told why.", "原因已告知所有者。"),
    "interrupted": (
        "This was interrupted when longwatch stopped, and was not run again. Send it again to go on.",
        "任务因 longwatch 停止而中断，没有重新运行。如需继续，请再发一次。",
    ),
    "stopped": ("Stopped.", "已停止。"),
    "overtaken": (
        "Stopped. This message arrived after the /stop that followed it, and was not run.",
        "已停止。这条消息晚于其后的 /stop 到达，没有运行。",
    ),
    "stopping": ("Stopping…", "正在停止…"),
    "finished": ("Already finished: there was nothing left to stop.", "已经结束，无需停止。"),
    "idle": ("Nothing running.", "当前没有正在运行的任务。"),
    "cleared": ("Queued messages cleared: {count}.", "已清除 {count} 条排队消息。"),
    "not_yours": (
        "Only the turn's requester or the owner can do that.",
        "只有任务发起人或所有者可以这样做。",
    ),
    "owner_only": ("Only the owner can do that.", "只有所有者可以这样做。"),
    "dm_only": ("That works only in the owner's DM.", "只能在所有者的单聊中使用。"),
    "stale": ("This card is no longer in use.", "这张卡片已失效。"),
    "branch": ("The changes are on branch {detail}.", "改动已提交到分支 {detail}。"),
    "history_lost": (
        "The agent no longer had this conversation, so its earlier history is gone.",
        "智能体已找不到这个会话，之前的历史已丢失。",
    ),
    "attachment": ("The agent did not get {detail}", "智能体没有收到 {detail}"),
    "quoted": ("the quoted message", "引用的消息"),
    "too_large": ("it is over the limit of 100 MB", "超过 100 MB 上限"),
    "not_fetched": ("Lark did not hand it over", "未能从飞书获取"),
    "unfetchable": ("Lark lets no bot fetch it", "机器人无法下载"),
    "repeat": ("(This may be a repeat.)", "（这条消息可能重复。）"),
    "long": ("The whole answer is in the file.", "完整回答见文件。"),
    "unsendable": (
        "Lark would not take this reply. The owner can read it on longwatch's web page.",
        "这条回复未能通过飞书发送。所有者可以在 longwatch 网页上查看。",
    ),
    "unsendable_file": (
        "{name} could not be sent. The owner can get it from longwatch's web page.",
        "{name} 未能发送。所有者可以在 longwatch 网页上获取。",
    ),
    "working": ("Working for {time} · steps: {steps}", "已运行 {time} · {steps} 步"),
    "provisional": ("Provisional, not the answer yet:", "过程内容，并非最终回答："),
    "step_command": ("running a command", "正在执行命令"),
    "step_edit": ("editing files", "正在修改文件"),
    "step_read": ("reading files", "正在读取文件"),
    "step_tool": ("using a tool", "正在调用工具"),
    "step_compaction": ("condensing the history", "正在压缩历史"),
    "step_retry": ("trying the model again", "正在重试模型"),
    "closed_completed": ("Finished in {time}.", "已完成，用时 {time}。"),
    "closed_stopped": ("Ended after {time}.", "已结束，用时 {time}。"),
    "closed_failed": ("Ended with an error after {time}.", "出错结束，用时 {time}。"),
    "new": ("The next message starts a new conversation.", "下一条消息将开始新的会话。"),
    "resumed": ("Carrying on {id}: {title}", "继续会话 {id}：{title}"),
    "resumable": ("Send /resume ID to carry one on here:", "发送 /resume 编号，即可在这里继续："),
    "not_resumable": ("There is no conversation of yours to carry on.", "没有可以继续的会话。"),
    "status_steward": ("Steward", "管家"),
    "status_read": ("Workspace {name}, read-only", "工作区 {name}，只读"),
    "status_write": ("Workspace {name}, writable", "工作区 {name}，可写"),
    "status_running": ("Running for {time}; queued: {count}.", "已运行 {time}；排队 {count} 条。"),
    "status_queued": ("Waiting to start; queued: {count}.", "等待开始；排队 {count} 条。"),
    "status_terminal": (
        "In a terminal: longwatch chat --conversation {id}",
        "在终端继续：longwatch chat --conversation {id}",
    ),
    "status_needs": ("Needs you ({count})", "需要你处理（{count}）"),
    "status_runs": ("Running ({count})", "运行中（{count}）"),
    "status_waits": ("Waiting ({count})", "等待中（{count}）"),
    "status_undelivered": ("Replies not yet delivered: {count}", "尚未送达的回复：{count}"),
    "help": (
        "Write to me and an agent answers. Messages that arrive meanwhile wait their turn.\n"
        "/stop: end the running turn and clear the queue\n"
        "/steer TEXT: correct the running turn\n"
        "/status: what is going on\n"
        "/new: start a new conversation\n"
        "/help: this list",
        "直接发消息，智能体会回答。其间发来的消息会依次排队。\n"
        "/stop：停止当前任务并清空队列\n"
        "/steer 内容：纠正当前任务\n"
        "/status：查看状态\n"
        "/new：开始新的会话\n"
        "/help：显示本说明",
    ),
    "help_owner": (
        "/answer ID TEXT: answer a question\n/resume [ID]: carry on a conversation from a terminal",
        "/answer 编号 内容：回答问题\n/resume [编号]：继续终端里的会话",
    ),
    "help_steward": (
        "/delegate OBJECTIVE: preview a goal, then /confirm or /cancel",
        "/delegate 目标：预览目标，然后 /confirm 或 /cancel",
    ),
    "usage_steer": ("Write it as /steer TEXT.", "用法：/steer 内容"),
    "usage_answer": (
        "Write it as /answer ID TEXT, such as /answer q1 yes.",
        "用法：/answer 编号 内容，如 /answer q1 可以",
    ),
    "answer_hint": (
        "Reply to this card, or send /answer {id} TEXT.",
        "回复这张卡片，或发送 /answer {id} 内容。",
    ),
    "approve_hint": (
        "Decide on the web page, or with `longwatch approval` in a terminal ({id}).",
        "请在网页上，或在终端用 `longwatch approval` 处理（{id}）。",
    ),
    "title_command": ("Run this outside the sandbox?", "是否在沙箱外执行？"),
    "title_question": ("The agent asks", "智能体提问"),
    "title_gate": ("A goal needs your answer", "目标需要你的回答"),
    "title_stall": ("A goal has stalled", "目标停滞"),
    "title_budget": ("A budget is spent", "预算已用完"),
    "title_daily_cap": ("A daily cap is spent", "每日额度已用完"),
    "title_paused": ("A goal is paused", "目标已暂停"),
    "title_dropped": ("A todo was dropped", "待办已放弃"),
    "title_undelivered": ("A reply was not delivered", "回复未送达"),
    "title_channel": ("A channel needs you", "通道需要处理"),
    "title_finished": ("A goal is done", "目标已完成"),
    "title_machine": ("Work waits for a machine", "任务在等待机器"),
    "title_schedule": ("A schedule needs you", "定时任务需要处理"),
    "title_other": ("For your attention", "请留意"),
    "button_stop": ("Stop", "停止"),
    "button_steer": ("Steer the running turn", "转给当前任务"),
    "button_allow": ("Approve", "批准"),
    "button_deny": ("Deny", "拒绝"),
    "button_raise": ("Raise the budget", "提高预算"),
    "button_double": ("Double the cap", "额度加倍"),
    "button_resume": ("Resume", "继续"),
    "button_pause": ("Stop the goal", "停止目标"),
    "button_retry": ("Send again", "重新发送"),
    "done_allow": ("Approved, once.", "已批准（仅此一次）。"),
    "done_deny": ("Denied.", "已拒绝。"),
    "done_answer": ("Answered {id}: {text}", "已回答 {id}：{text}"),
    "done_raise": ("The budget is raised.", "预算已提高。"),
    "done_double": ("The daily cap is doubled.", "每日额度已加倍。"),
    "done_resume": ("Resumed.", "已继续。"),
    "done_pause": ("The goal is stopped.", "目标已停止。"),
    "done_retry": ("Sending it again.", "正在重新发送。"),
}


class Texts:
    """Call it with a text's name and the values for its gaps."""

    def __init__(self, settings: Settings, app: App) -> None:
        self.language = settings.language or app.language

    def __call__(self, text: str, /, **values: object) -> str:
        english, chinese = TEXTS[text]
        return (chinese if self.language == "zh" else english).format(**values)
