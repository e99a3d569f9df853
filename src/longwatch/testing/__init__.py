"""A scripted model server and a Lark simulator, for the demos and for users' own tests."""
