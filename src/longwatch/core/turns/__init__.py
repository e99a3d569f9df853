"""Turns and conversations: their states, stops, approvals and spending."""
