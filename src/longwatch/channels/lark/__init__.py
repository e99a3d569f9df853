"""The Lark and Feishu door."""
