"""Ends a sandbox before it fills a disk or takes the machine's memory."""
