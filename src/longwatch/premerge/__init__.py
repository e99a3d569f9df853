"""Whether an exact change is fit to merge: its checks, its boundary scan and the receipt for both."""
