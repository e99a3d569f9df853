"""Lark and Feishu: the calls, events and markup behind the `Channel` protocol."""
