"""Lark's open platform as a typed client. It knows nothing of longwatch's store or rules."""
