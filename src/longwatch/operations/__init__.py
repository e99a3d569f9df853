"""What every door calls when it needs files or processes as well as the store."""
